// A click on a heading sorts the table by that column; another reverses it. Blanks stay last.
for (const heading of document.querySelectorAll("table.sortable th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  button.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const value = (row) => parseFloat(text(row).replaceAll("−", "-").replaceAll(",", ""));
    const order = heading.classList.contains("n")
      ? (a, b) => isNaN(value(a)) - isNaN(value(b)) || sign * (value(a) - value(b))
      : (a, b) => sign * text(a).localeCompare(text(b), undefined, { numeric: true });
    body.append(...[...body.rows].sort(order));
  });
}
