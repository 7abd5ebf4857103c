// Sorting a table by one of its columns.

const collator = new Intl.Collator("en", { numeric: true });

function markSorted(headings, heading, sign) {
  for (const other of headings.cells) other.removeAttribute("aria-sort");
  heading?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const text = cell.dataset.sort ?? cell.textContent;
    return { row, text, number: text.trim() ? Number(text.replace(/[,%<>]/g, "")) : NaN };
  });
  const areNumbers = (a, b) => !Number.isNaN(a.number - b.number);
  keyed.sort((a, b) => sign * (areNumbers(a, b) ? a.number - b.number : collator.compare(a.text, b.text)));
  markSorted(heading.parentElement, heading, sign);
  for (const { row } of keyed) body.append(row);
}

// Headings stay in sight while their table scrolls, so the rows that sorting put first may be far above them.
function showFirstRows(heading) {
  const hidden = heading.getBoundingClientRect().top - heading.closest("tr").getBoundingClientRect().top;
  scrollBy(0, -hidden);
}
