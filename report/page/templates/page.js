// What every report needs: its folds, its downloads, and the helpers of the other scripts.
// Users' text only ever becomes text nodes.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Give a select new [text, value] options, and keep its choice if that is among them. */
function fill(select, entries) {
  const before = select.selectedOptions[0]?.text;
  select.replaceChildren(...entries.map(([text, value]) => new Option(text, value)));
  select.selectedIndex = Math.max(entries.findIndex(([text]) => text === before), 0);
}

function bytes(base64) {
  const text = atob(base64);
  const decoded = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) decoded[k] = text.charCodeAt(k);
  return decoded;
}

function unpack(base64) {
  return new Response(new Blob([bytes(base64)]).stream().pipeThrough(new DecompressionStream("gzip")));
}

function save(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function spelled(number) {
  if (number === null) return "";
  return String(Math.abs(number) < 100 ? Number(number.toPrecision(3)) : Math.round(number));
}

function startPage() {
  const questions = [...document.querySelectorAll("details.question")];
  const button = document.getElementById("unfold");
  const allOpen = () => questions.every((question) => question.open);
  const relabel = () => { button.textContent = allOpen() ? "Close all" : "Open all"; };
  button.hidden = false;
  button.addEventListener("click", () => {
    const open = !allOpen();
    for (const question of questions) question.open = open;
  });
  document.addEventListener("toggle", relabel, true);
  relabel();

  // Paper has nothing to open. Only the tables of whole results stay shut, and say so.
  let opened = [];
  addEventListener("beforeprint", () => {
    opened.push(...document.querySelectorAll("details:not([open], .numbers)"));
    for (const fold of opened) fold.open = true;
  });
  addEventListener("afterprint", () => {
    for (const fold of opened) fold.open = false;
    opened = [];
  });

  for (const link of document.querySelectorAll("a[download$='.gz']")) {
    link.download = link.download.slice(0, -".gz".length);
    link.addEventListener("click", async (event) => {
      event.preventDefault();
      save(await unpack(link.href.split(",")[1]).blob(), link.download);
    });
  }
}
