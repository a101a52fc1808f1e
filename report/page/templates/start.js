// Unpack the data, and join the table and the explorer to each other.

startPage();
const data = await unpack(document.getElementById("data").textContent).json();
let explorer = null;
const show = data.explorer && (async (...statement) => (await explorer)(...statement));
const find = data.probes.length ? startStatements(data, show) : null;
if (data.explorer) {
  // The page's policy allows this script by its hash.
  explorer = unpack(document.getElementById("library").textContent).text().then((textContent) => {
    document.head.append(element("script", { textContent }));
    return startExplorer(data, find);
  });
  await explorer;
}
document.body.dataset.ready = "";
