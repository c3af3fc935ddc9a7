for (const field of document.querySelectorAll("[data-browser-zone] input")) {
  field.value = Intl.DateTimeFormat().resolvedOptions().timeZone || field.value;
}
