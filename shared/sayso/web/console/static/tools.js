// The rows of a tool's form. Without this, each group has one blank row and a button that asks for another.
for (const group of document.querySelectorAll("[data-rows]")) {
  const rows = group.querySelectorAll(".tools-row");
  const blank = rows[rows.length - 1];
  const add = group.querySelector("[data-add-row]");
  let count = rows.length;

  // A limit that has a value stays in view, so that it can be cleared.
  const showLimits = (row) => {
    const type = row.querySelector("select")?.value;
    for (const limit of row.querySelectorAll("[data-for-types]:not([data-for-types=''])")) {
      limit.hidden = !limit.dataset.forTypes.split(" ").includes(type) && !limit.querySelector("input, textarea").value;
    }
    if (type === "array") row.querySelector("details").open = true;
  };

  rows.forEach(showLimits);
  if (!group.closest(":disabled")) for (const button of group.querySelectorAll("button[hidden]")) button.hidden = false;
  blank.remove();
  group.addEventListener("change", (event) => showLimits(event.target.closest(".tools-row")));
  group.addEventListener("click", (event) => {
    if (event.target === add) {
      const row = blank.cloneNode(true);
      for (const field of row.querySelectorAll("[name]")) field.name = field.name.replace(/\.\d+\./, `.${count}.`);
      count += 1;
      add.parentElement.before(row);
      const name = row.querySelector("[name$='.name']");
      name.required = true;
      name.focus();
    } else if (event.target.matches("[data-remove-row]")) {
      event.target.closest(".tools-row").remove();
      add.focus();
    }
  });
}
