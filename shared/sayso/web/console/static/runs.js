// A chat or a run that keeps itself up to date. Only the parts whose stamp has changed are replaced.
(() => {
  const live = document.querySelector("#live[data-next]");
  const composer = document.querySelector(".chat-composer");
  const toEnd = () => scrollTo(0, document.documentElement.scrollHeight);

  if (composer) {
    const box = composer.elements.message;
    const kept = `sayso-unsent:${composer.elements.csrf.value}:${composer.action}`;
    box.value ||= sessionStorage.getItem(kept) ?? "";
    sessionStorage.removeItem(kept);
    // Deciding on a card, or stopping, leaves the page and comes back.
    document.addEventListener("submit", (event) => {
      if (event.target === composer) sessionStorage.removeItem(kept);
      else if (box.value) sessionStorage.setItem(kept, box.value);
    });
    box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
      event.preventDefault();
      if (box.value.trim()) composer.requestSubmit();
    });
  }
  if (!live) return;

  const follows = "follow" in live.dataset;
  let timer, isAsking, pause = Number(live.dataset.pause);

  function replace(old, fresh) {
    const twin = (each) => {
      if (each.id) return fresh.querySelector(`#${CSS.escape(each.id)}`);
      const alike = each.name ? `[name="${CSS.escape(each.name)}"]` : each.localName;
      return fresh.querySelectorAll(alike)[[...old.querySelectorAll(alike)].indexOf(each)];
    };
    for (const each of old.querySelectorAll("details[open]")) twin(each)?.setAttribute("open", "");
    for (const each of old.querySelectorAll("input[name]:not([type=hidden]), textarea[name], select[name]")) {
      Object.assign(twin(each) ?? {}, { value: each.value, checked: each.checked });
    }
    const focused = old.contains(document.activeElement) && twin(document.activeElement);
    old.replaceWith(fresh);
    if (focused) focused.focus({ preventScroll: true });
  }

  function merge(news) {
    const isWhole = !("onlyText" in news.dataset);
    const ids = new Set([...news.children].map((each) => each.id));
    const gone = [...live.children].filter((each) => isWhole && !ids.has(each.id));
    // Another request's Approve may slide under the pointer, so cards take no click for a moment.
    if (gone.some((each) => each.id.startsWith("card-"))) {
      live.classList.add("chat-shifting");
      setTimeout(() => live.classList.remove("chat-shifting"), 1000);
    }
    for (const each of gone) each.remove();
    let following = isWhole ? null : document.getElementById("progress");
    for (const fresh of [...news.children].reverse()) {
      const old = document.getElementById(fresh.id);
      if (!old) live.insertBefore(fresh, following);
      else if ("append" in fresh.dataset) old.append(fresh.textContent);
      else if (old.dataset.stamp !== fresh.dataset.stamp) replace(old, fresh);
      following = document.getElementById(fresh.id);
    }
    for (const name of ["next", "pause", "slowest"]) live.dataset[name] = news.dataset[name] ?? "";
    htmx.process(live);
  }

  function ask() {
    clearTimeout(timer);
    if (document.hidden || isAsking || !live.dataset.next) return;
    isAsking = true;
    htmx.ajax("GET", live.dataset.next, { source: live, swap: "none" }).catch(() => {});
  }

  function askLater() {
    if (pause) timer = setTimeout(ask, pause);
  }

  live.addEventListener("htmx:afterRequest", ({ target, detail: { xhr } }) => {
    if (target !== live) return;
    isAsking = false;
    const news = xhr.status === 200 && new DOMParser().parseFromString(xhr.responseText, "text/html").getElementById("live");
    if (news) {
      const wasAtEnd = innerHeight + scrollY > document.documentElement.scrollHeight - 80;
      merge(news);
      if (follows && wasAtEnd) toEnd();
      pause = Number(live.dataset.pause);
    } else if (xhr.status === 404) {
      pause = 0;
    } else {
      pause = Math.min(pause * 1.3, xhr.status === 204 ? Number(live.dataset.slowest) : 30000);
    }
    askLater();
  });

  document.addEventListener("visibilitychange", ask);
  if (follows && !document.querySelector("main > .problem")) toEnd();
  askLater();
})();
