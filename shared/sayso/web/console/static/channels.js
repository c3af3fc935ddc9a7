for (const button of document.querySelectorAll("#copy-manifest")) {
  const manifest = document.getElementById("manifest");
  button.hidden = false;
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(manifest);
    try {
      await navigator.clipboard.writeText(manifest.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected: copy it now";
    }
  });
}
