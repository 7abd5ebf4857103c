// What the filter searches: one entry for each tensor, read from the page's rows.

// "a.{0-1,5}.b" stands for a.0.b, a.1.b and a.5.b.
function unfold(name) {
  const braces = /\{([\d,-]+)\}/.exec(name);
  if (!braces) return [name];
  const endings = unfold(name.slice(braces.index + braces[0].length));
  return braces[1].split(",").flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number);
    const numbers = Array.from({ length: Math.min(last - first + 1, 10000) }, (_, step) => first + step);
    return numbers.flatMap((number) => endings.map((ending) => name.slice(0, braces.index) + number + ending));
  });
}

// "Blocks 0-1, 5" becomes "Block {0-1,5}", so that a plain name unfolds as a name does.
function withBraces(label) {
  return label.replace(/s (\d+(?:(?:-|, )\d+)+)/g, (_, numbers) => ` {${numbers.replaceAll(" ", "")}}`);
}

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
      text: [name, label, type.name, algorithm].join("\t").toLowerCase(),
      asFolded,
    };
  });
}

function readEntries() {
  return all("tr[data-tensors]").flatMap((row) => foldsOf(row).flatMap((fold) => entriesOf(row, fold)));
}

// A glob is of the whole name, and braces stand for any of their numbers.
function patternOf(word) {
  const anyNumber = (braces) => `(?<!\\d)(?:${unfold(braces.replaceAll("\\", "")).join("|")})(?!\\d)`;
  const withNumbers = (pattern) => pattern.replace(/\\\{[\d,-]+\\\}/g, anyNumber);
  const literal = word.replace(/[.+^${}()|\\[\]]/g, "\\$&");
  if (!/[*?]/.test(word)) return new RegExp(withNumbers(literal) + (word.includes(" ") ? "(?!\\d)" : ""));
  const glob = literal.replace(/\\\[(\d-\d|\w+)\\\]/g, "[$1]").replace(/\*+/g, "[^\\t]*").replaceAll("?", ".");
  try {
    return new RegExp(`^${withNumbers(glob)}\\t`);
  } catch {
    return /$^/; // A range such as [9-1] matches nothing.
  }
}

// A test for each word. Numbers stay with the word before them, as in "block 2" and "blocks 0-3".
function testsOf(query) {
  const withoutCopies = query.replace(/(?<=\S) x \d+$/, ""); // "x 256" is copied along with a plain name.
  const words = withBraces(withoutCopies).match(/[a-z]+ (?:\d+|\{[\d,-]+\})(?!\S)|\S+/g);
  return words.map((word) => {
    const pattern = patternOf(word);
    const hasBrace = /[{}]/.test(word);
    return (text, asFolded = text) => pattern.test(text) || (hasBrace && asFolded.includes(word));
  });
}
