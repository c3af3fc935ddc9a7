// An Approve that `change` brings or moves may be under a pointer meant for something else, so it takes no click for a moment.
function guardingApprovals(change) {
  const places = () => new Map([...document.querySelectorAll(".inbox-buttons .primary")].map((each) => [each, each.getBoundingClientRect().top]));
  const before = places();
  change();
  for (const [button, top] of places()) {
    if (Math.abs(top - before.get(button)) < 2) continue;
    button.classList.add("inbox-moved");
    clearTimeout(button.guard);
    button.guard = setTimeout(() => button.classList.remove("inbox-moved"), 1000);
  }
}

// The inbox keeps itself up to date. Arrivals go at the end, and a request that is gone keeps its place,
// so that another's Approve does not slide under the pointer. No field is ever replaced.
(() => {
  const inbox = document.getElementById("inbox");
  if (!inbox) return;
  const PAUSE_MS = 10000;
  const IN_FULL_MS = 60000; // Votes and the time left are not in the stamp.
  const list = inbox.querySelector(".inbox-list");
  let timer, isAsking, readAt = Date.now();

  function retire(item) {
    item.classList.add("inbox-gone");
    item.querySelector("[data-live=time]").textContent = "No longer waiting";
    for (const control of item.querySelectorAll("button, input")) control.disabled = true;
    for (const tick of item.querySelectorAll("[form=ticked]")) tick.checked = false;
  }

  function merge(news) {
    const fresh = new Map([...news.querySelector(".inbox-list").children].map((each) => [each.id, each]));
    for (const item of [...list.children]) {
      const twin = fresh.get(item.id);
      fresh.delete(item.id);
      if (!twin) retire(item);
      else if (item.matches(".inbox-gone")) item.replaceWith(twin);
      else for (const part of item.querySelectorAll("[data-live]")) {
        const now = twin.querySelector(`[data-live=${part.dataset.live}]`);
        if (now.innerHTML !== part.innerHTML) part.replaceWith(now);
      }
    }
    list.append(...fresh.values());
    document.getElementById("inbox-pages").replaceWith(news.querySelector("#inbox-pages"));
    inbox.dataset.stamp = news.dataset.stamp;
    readAt = Date.now();
  }

  function ask() {
    clearTimeout(timer);
    if (document.hidden || isAsking) return;
    isAsking = true;
    const values = Date.now() - readAt < IN_FULL_MS ? { seen: inbox.dataset.stamp } : {};
    htmx.ajax("GET", inbox.dataset.address, { source: inbox, swap: "none", values }).catch(() => {});
  }

  inbox.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
    isAsking = false;
    timer = setTimeout(ask, PAUSE_MS);
    const news = xhr.status === 200 && new DOMParser().parseFromString(xhr.responseText, "text/html").getElementById("inbox");
    if (news) guardingApprovals(() => merge(news));
  });

  document.addEventListener("visibilitychange", () => {
    const isSpent = (item) => ![...item.querySelectorAll("textarea")].some((each) => each.value);
    // On the way back, so that the guard covers a click that comes with it.
    if (!document.hidden) guardingApprovals(() => [...list.querySelectorAll(".inbox-gone")].filter(isSpent).forEach((each) => each.remove()));
    ask();
  });

  const tickAll = inbox.querySelector("[data-tick-all]");
  if (tickAll) {
    const ticks = () => [...list.querySelectorAll("[form=ticked]:enabled")];
    const areAllTicked = () => ticks().every((each) => each.checked);
    const relabel = () => (tickAll.textContent = areAllTicked() ? "Tick none" : "Tick all");
    tickAll.hidden = false;
    tickAll.addEventListener("click", () => {
      const checked = tickAll.textContent === "Tick all";
      for (const each of ticks()) each.checked = checked;
      relabel();
    });
    list.addEventListener("change", relabel);
  }
  timer = setTimeout(ask, PAUSE_MS);
})();
