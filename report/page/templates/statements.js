// The table of statements. `show` takes a probe and a statement's number to the explorer.

/** Return what a probe makes of its row, as [heading, text, value to sort by]. */
function judged(probe, row) {
  const name = (value) => (probe.classes ? probe.classes[value] ?? "" : spelled(value));
  const sortable = (value) => (probe.classes ? name(value) || null : value);
  const [actual, predicted, score, error] = ["actual", "predicted", "score", "error"].map((key) => probe[key][row]);
  return [
    ["actual", name(actual), sortable(actual)],
    ["predicted", name(predicted), sortable(predicted)],
    ...(probe.classes ? [["score", spelled(score), score]] : []),
    ["error", probe.classes && !isWrong(probe, row) ? "" : spelled(error), error],
  ];
}

const isWrong = (probe, row) => probe.error[row] !== null && probe.actual[row] !== probe.predicted[row];

function startStatements({ probes, texts }, show) {
  const $ = (id) => document.getElementById(`statements-${id}`);
  const PAGE = 15;
  const SNIPPET = 240;
  const order = new Intl.Collator("en", { numeric: true });
  // Accents and letter case do not count in a search.
  const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const searched = texts.map(folded);
  const probe = () => probes[$("probe").value];
  let sorting = { column: "error", sign: -1 };
  let [rows, first, chosen] = [[], 0, null];

  function cells(row) {
    const text = texts[probe().statement[row]];
    const [dataset] = probe().datasets[probe().dataset[row]];
    const source = probe().datasets.length > 1 ? [["data set", dataset, dataset]] : [];
    return [["statement", text, text], ...source, ...judged(probe(), row)];
  }

  function select() {
    const words = folded($("search").value).split(/\s+/).filter(Boolean);
    const { statement, dataset } = probe();
    const wanted = Number($("dataset").value);
    const at = cells(0).findIndex(([heading]) => heading === sorting.column);
    const keyed = [...statement.keys()]
      .filter((row) => wanted < 0 || dataset[row] === wanted)
      .filter((row) => words.every((word) => searched[statement[row]].includes(word)))
      .map((row) => [row, cells(row)[at][2]]);
    // Rows without a value come last, whichever way the column is sorted.
    keyed.sort(([, a], [, b]) => (a === null || b === null
      ? (a === null) - (b === null)
      : sorting.sign * (typeof a === "string" ? order.compare(a, b) : a - b)));
    rows = keyed.map(([row]) => row);
    first = 0;
    draw();
  }

  /** Cut a long text around the first word that was searched for, unless its row is chosen. */
  function snippet(number) {
    const text = texts[number];
    if (text.length <= SNIPPET || number === chosen) return text;
    const [word] = folded($("search").value).trim().split(/\s+/);
    const start = Math.max(searched[number].indexOf(word) - SNIPPET / 4, 0);
    return `${start ? "…" : ""}${text.slice(start, start + SNIPPET)}${start + SNIPPET < text.length ? "…" : ""}`;
  }

  function line(row) {
    const number = probe().statement[row];
    const button = element("button", { title: show ? "Show it in the explorer" : "" }, snippet(number));
    button.addEventListener("click", () => {
      chosen = number;
      draw();
      if (show) show(probe(), number, probe().datasets[probe().dataset[row]]);
      else $("table").querySelector("[aria-current] button").focus();
    });
    const others = cells(row).slice(1).map(([heading, text]) => {
      const cell = element("td", {}, text);
      cell.dataset.name = heading;
      cell.classList.toggle("bad", heading === "predicted" && Boolean(probe().classes) && isWrong(probe(), row));
      return cell;
    });
    const made = element("tr", {}, element("td", {}, button), ...others);
    if (number === chosen) made.setAttribute("aria-current", "true");
    return made;
  }

  function draw() {
    const { total, statement } = probe();
    const last = Math.min(first + PAGE, rows.length);
    $("table").tBodies[0].replaceChildren(...rows.slice(first, last).map(line));
    for (const heading of $("table").tHead.rows[0].cells) {
      const isSorted = heading.textContent === sorting.column;
      heading.ariaSort = isSorted ? (sorting.sign > 0 ? "ascending" : "descending") : null;
    }
    $("previous").disabled = first === 0;
    $("next").disabled = last === rows.length;
    $("status").textContent =
      (rows.length ? `Rows ${first + 1} to ${last} of ${rows.length}.` : "No statement matches.") +
      (statement.length < total ? ` The page has room only for the worst ${statement.length} of ${total}.` : "");
  }

  function heading(name) {
    const button = element("button", {}, name);
    button.addEventListener("click", () => {
      const usual = ["score", "error"].includes(name) ? -1 : 1;
      sorting = { column: name, sign: sorting.column === name ? -sorting.sign : usual };
      select();
    });
    return element("th", { scope: "col" }, button);
  }

  function key() {
    const { name, kind, classes, datasets, wrong, labelled } = probe();
    const places = [...new Set(datasets.map(([, place]) => place))].join(" or ");
    const reading = {
      binary: `A score above 0 predicts ${classes?.[1]}, and one below 0 ${classes?.[0]}.`,
      multiclass: "The score is the lead of the predicted class over the next.",
      continuous: "The error is the distance between the prediction and the actual value.",
    }[kind];
    const errors = ` The error is how far a score lies on the wrong side, in standard deviations. Wrong: ${wrong} of ${labelled} with a label.`;
    const unit = places.includes(".") ? "head" : "layer";
    return `How the ${name} scores each statement at ${unit} ${places}, the worst errors first. ${reading}${classes && labelled ? errors : ""}`;
  }

  function chooseProbe() {
    fill($("dataset"), [["all", -1], ...probe().datasets.map(([name], number) => [name, number])]);
    $("dataset").parentElement.hidden = probe().datasets.length < 2;
    $("key").textContent = key();
    $("table").tHead.rows[0].replaceChildren(...cells(0).map(([name]) => heading(name)));
    document.querySelectorAll(".statements-files").forEach((files, number) => {
      files.hidden = probes[number] !== probe();
    });
    sorting = { column: "error", sign: -1 };
    select();
  }

  function turn(step, button, other) {
    first += step;
    draw();
    if (button.disabled) other.focus();
  }

  fill($("probe"), probes.map(({ origin, name }, number) => [origin ? `${origin}: ${name}` : name, number]));
  $("probe").parentElement.hidden = probes.length < 2;
  $("probe").addEventListener("change", chooseProbe);
  $("dataset").addEventListener("change", select);
  $("search").addEventListener("input", select);
  $("previous").addEventListener("click", () => turn(-PAGE, $("previous"), $("next")));
  $("next").addEventListener("click", () => turn(PAGE, $("next"), $("previous")));
  $("panel").hidden = false;
  chooseProbe();

  /** Turn to a statement's row, and clear any filter that hides it. */
  return function find(own, number) {
    chosen = number;
    if (own !== probe()) {
      $("probe").value = probes.indexOf(own);
      chooseProbe();
    }
    const place = () => rows.findIndex((row) => own.statement[row] === number);
    if (place() < 0) {
      [$("search").value, $("dataset").value] = ["", -1];
      select();
    }
    first = place() - (place() % PAGE);
    draw();
    const button = $("table").querySelector("[aria-current] button");
    button.scrollIntoView({ block: "center" });
    button.focus({ preventScroll: true });
  };
}
