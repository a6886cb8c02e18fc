// A click on a heading sorts the rows by that column. Empty cells stay last.
for (const table of document.querySelectorAll("table.sortable")) {
  for (const heading of table.tHead.querySelectorAll("th")) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of table.tHead.querySelectorAll("th")) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const words = new Intl.Collator(undefined, { numeric: true });
      const keyed = [...table.tBodies[0].rows].map((row) => {
        const cell = row.cells[heading.cellIndex], text = cell.textContent;
        const number = parseFloat(text.replaceAll(",", "").replace("∞", "Infinity"));
        return { row, text, number: cell.className === "number" ? number : NaN };
      });
      keyed.sort((a, b) =>
        !a.text - !b.text || sign * (a.number - b.number || words.compare(a.text, b.text)));
      table.tBodies[0].append(...keyed.map((each) => each.row));
    });
  }
}
