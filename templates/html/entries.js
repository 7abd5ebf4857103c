// What the filter searches: one entry for each tensor, read from the page's rows.

// A fold is the tensors that differ only in their numbers. A tensor's row shows one, and a module's carries several.
// Each of a fold's types is its name, the bytes of one tensor, and the blocks that have it.
function foldsOf(row) {
  const name = row.querySelector("code").textContent;
  const label = row.querySelector(".label").firstChild?.textContent.trim() ?? "";
  if (row.dataset.parts) {
    const whole = (text, start) => (text.startsWith("~") ? start + text.slice(1) : text);
    return JSON.parse(row.dataset.parts).map(([ownName, ownLabel, shape, elements, types]) => {
      return { name: whole(ownName, name), label: whole(ownLabel, label), shape, elements, types, tensors: 1 };
    });
  }
  const { tensors, elements, bytes } = row.dataset;
  const names = "folded" in row.dataset ? unfold(name).length : 1;
  const shape = row.querySelector("td.nowrap")?.textContent ?? "";
  const types = all(".key", row).map((key) => {
    return [key.textContent, key.dataset.bytes, key.nextElementSibling?.textContent];
  });
  return [{ name, label, shape, elements: elements / names, types, tensors: tensors / names }];
}

function entriesOf(row, fold) {
  const isFolded = "folded" in row.dataset;
  const names = isFolded ? unfold(fold.name) : [fold.name];
  const labels = isFolded ? unfold(withBraces(fold.label)) : [fold.label];
  const types = fold.types.map(([name, bytes, blocks]) => {
    return { name, bytes, blocks: blocks ? unfold(`{${blocks.replace(/[^\d,-]/g, "")}}`) : [] };
  });
  const blocks = types.length > 1 ? unfold(/\{[\d,-]+\}/.exec(fold.name)?.[0] ?? "") : [];
  const model = /^m\d+-(?=[tm]-)/.exec(row.id)?.[0] ?? "";
  const algorithm = "bytes" in row.dataset ? row.cells[2].textContent : "";
  const asFolded = `${fold.name}\t${withBraces(fold.label)}`.toLowerCase();
  const figures = all("td[data-figure]", row);
  return names.map((name, position) => {
    const block = blocks[Math.floor((position * blocks.length) / names.length)];
    const type = types.find((each) => each.blocks.includes(block)) ?? types[0];
    const label = labels.length === names.length ? labels[position] : fold.label;
    return {
      anchor: row.id,
      model, // the prefix of its anchors
      name,
      label,
      type: type.name,
      shape: fold.shape,
      tensors: fold.tensors,
      elements: fold.elements,
      bytes: type.bytes * fold.tensors,
      figures, // the cells that --stats adds to its row
      measuredWith: figures.length ? Number(row.dataset.tensors) : 1, // how many tensors those figures cover
      names: [name.toLowerCase(), type.name.toLowerCase()],
      text: [name, label, type.name, algorithm].join("\t").toLowerCase(),
      asFolded,
    };
  });
}

function readEntries() {
  return all("tr[data-tensors]").flatMap((row) => foldsOf(row).flatMap((fold) => entriesOf(row, fold)));
}
