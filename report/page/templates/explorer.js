// The explorer. Plotly reads tags in any text that it is given, so it gets none of the user's: the
// legend and the tooltip are built here. `find` takes a probe and a statement's number to the table.

async function startExplorer({ explorer: data, probes, texts }, find) {
  const $ = (id) => document.getElementById(`explorer-${id}`);
  const plot = $("plot");
  const origins = [...new Set(data.views.map((one) => one.origin))];
  const hasTouch = matchMedia("(pointer: coarse)").matches;
  const CONFIG = { displaylogo: false, responsive: true, showTips: false };
  const CONFIG_2D = { ...CONFIG, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]] };
  const CONFIG_3D = { ...CONFIG, modeBarButtons: [["resetCameraDefault3d"]] };
  // The data sets that the reader has ticked; until then, those of the basis.
  let ticked = null;
  // The number of the statement that is chosen, and the probe whose scores are shown.
  let [chosen, probe] = [null, null];
  let [points, columns, legend] = [[], [], []];
  let camera = { eye: { x: 1.5, y: 1.5, z: 1 }, up: { x: 0, y: 0, z: 1 }, center: { x: 0, y: 0, z: -0.15 } };
  // Whether the pointer has moved over the plot since it was drawn. If not, a hover is stale.
  let isPointing = false;
  // The browser does not redraw the plot for paper, where it would be cut off.
  let isPrinting = false;

  const view = () => data.views[$("basis").value];
  const layer = () => view().layers[$("layer").value];
  const is3d = () => $("dimensions").value === "3";
  const blocks = () => data.blocks.filter((block) => block.view === Number($("basis").value));
  const rowOf = (number) => (probe?.rows ?? new Map()).get(number) ?? null;

  function theme() {
    const style = getComputedStyle(document.documentElement);
    const [ink, paper, rule] = isPrinting
      ? ["#000", "#fff", "#ddd"]
      : ["--ink", "--paper", "--rule"].map((name) => style.getPropertyValue(name));
    // The palette's black would not show on a dark page.
    return { ink, paper, rule, grey: data.grey, palette: [...data.palette.slice(0, -1), ink] };
  }

  function shownBlocks() {
    const own = blocks().filter((block) => ticked?.has(block.dataset));
    return own.length || ticked?.size === 0 ? own : blocks().filter((block) => block.own);
  }

  function coordinate({ block, position }, component) {
    const { components } = data.views[block.view];
    if (component >= components) return 0;
    block.decoded ??= {
      low: new Float32Array(bytes(block.low).buffer),
      step: new Float32Array(bytes(block.step).buffer),
      steps: new (data.width === 1 ? Uint8Array : Uint16Array)(bytes(block.steps).buffer),
    };
    const { low, step, steps } = block.decoded;
    const axis = $("layer").value * components + component;
    return low[axis] + step[axis] * steps[axis * block.rows.length + position];
  }

  /** Offer the probe's score and error as colours, after the statements' own columns. */
  function chooseProbe(own) {
    probe = own ?? null;
    columns = data.columns;
    if (probe) {
      probe.rows ??= new Map(probe.statement.map((number, row) => [number, row]));
      const of = (read) => data.statement.map((number) => (rowOf(number) === null ? null : read(rowOf(number))));
      const score = { numbers: of((row) => probe.score[row]), ends: probe.kind === "binary" ? probe.classes : null };
      const isRight = (row) => (probe.error[row] === null ? null : Number(!isWrong(probe, row)));
      const codes = of(isRight).map((code) => code ?? -1);
      const error = probe.classes
        ? { values: ["wrong", "right"], colours: [data.palette[1], "#9db4c4"], codes }
        : { numbers: of((row) => probe.error[row]) };
      columns = [...columns, { name: "the probe's score", ...score }, { name: "the probe's error", ...error }];
    }
    const isFirst = !$("colour").length;
    fill($("colour"), columns.map((column, number) => [column.title ?? column.name, number]));
    if (isFirst) $("colour").value = columns.findIndex((column) => column.name === data.colour);
  }

  function markers(shown, colours) {
    const column = columns[$("colour").value];
    const cells = points.map(({ row }) => (column.numbers ?? column.codes)[row]);
    const size = Math.min(Math.max(200 / Math.sqrt(points.length), 4), 9) * (is3d() ? 0.6 : 1);
    const [coloured, key] = (column.numbers ? scale : categories)(column, cells, colours, shown.length < 2);
    if (shown.length < 2) return [{ size, ...coloured }, key];
    const places = points.map(({ block }) => shown.indexOf(block));
    const [shaped, more] = shapesOf(shown.map((block) => block.dataset), places, size * (is3d() ? 2 : 1), colours.ink);
    return [{ ...coloured, ...shaped, line: { width: is3d() ? 0 : 1 } }, [...key, ...more]];
  }

  function trace(own, marker) {
    const along = (k) => own.map((point) => coordinate(point, k));
    const type = is3d() ? "scatter3d" : "scatter";
    return { type, mode: "markers", hoverinfo: "none", x: along(0), y: along(1), ...(is3d() && { z: along(2) }), marker };
  }

  function layout({ ink, paper, rule }) {
    const axis = (k) => ({ title: { text: `PC ${k}` }, zeroline: false, showspikes: false, gridcolor: rule });
    return {
      margin: { l: is3d() ? 0 : 55, r: 10, t: 25, b: is3d() ? 0 : 45 },
      ...(isPrinting ? { width: 660, height: 450 } : { autosize: true }),
      hovermode: "closest",
      showlegend: false,
      font: { color: ink },
      paper_bgcolor: paper,
      plot_bgcolor: paper,
      ...(is3d()
        ? { scene: { xaxis: axis(1), yaxis: axis(2), zaxis: axis(3), aspectmode: "cube", camera } }
        // On a phone, a drag should scroll the page. A zoom ends with the layer, whose scale is its own.
        : { xaxis: axis(1), yaxis: axis(2), ...(hasTouch && { dragmode: false }), uirevision: `${$("basis").value} ${layer()} ${points.length}` }),
    };
  }

  /** Plotly reports no move of the camera by touch, so it is read from the scene itself. */
  function keepCamera() {
    camera = plot._fullLayout?.scene?._scene?.getCamera() ?? plot.layout?.scene?.camera ?? camera;
  }

  function draw({ hasNewCamera = false } = {}) {
    const [shown, colours] = [shownBlocks(), theme()];
    if (!hasNewCamera) keepCamera();
    hideTip();
    // Interleaved, so that no data set is drawn on top of the others.
    points = shown
      .flatMap((block) => block.rows.map((row, position) => ({ block, row, position, number: data.statement[row] })))
      .sort((a, b) => a.position / a.block.rows.length - b.position / b.block.rows.length);
    const [marker, key] = markers(shown, colours);
    const ringed = points.filter(({ number }) => number === chosen);
    const ring = { symbol: "circle-open", size: is3d() ? 12 : 20, color: colours.ink, line: { width: 3 } };
    legend = key;
    $("legend").replaceChildren(...legend.map(([text, colour, glyph]) => {
      const mark = element("span", { className: "mark" }, glyph);
      mark.style.color = colour;
      return element("li", {}, mark, text);
    }));
    $("layer-number").value = layer();
    $("layer").setAttribute("aria-valuetext", `layer ${layer()}`);
    $("chosen").hidden = !ringed.length;
    $("chosen-text").replaceChildren(...(ringed.length ? description(ringed[0]) : []));
    $("find").hidden = rowOf(chosen) === null;
    $("copied").textContent = "";
    $("status").textContent = status(shown);
    const traces = [trace(points, { ...marker, opacity: 0.8 })];
    if (ringed.length) traces.push({ ...trace(ringed, ring), hoverinfo: "skip" });
    return Plotly.react(plot, traces, layout(colours), is3d() ? CONFIG_3D : CONFIG_2D);
  }

  function status(shown) {
    const total = shown.reduce((sum, block) => sum + block.total, 0);
    const isScored = Number($("colour").value) >= data.columns.length;
    return (points.length < total ? `A random ${points.length} of ${total}` : total) +
      ` statements on the components of ${view().basis} at layer ${layer()}.` +
      (view().centred ? " Each data set is centred on its own mean." : "") +
      (isScored ? " Scores are those of the table, whichever layer is drawn." : "");
  }

  function description({ row, number }) {
    const names = new Set(["label", "dataset", columns[$("colour").value].name]);
    const facts = data.columns.filter(({ name }) => names.has(name)).map((column) => {
      const value = column.numbers ? column.numbers[row] : column.values[column.codes[row]];
      return `${column.name}: ${value ?? ""}`;
    });
    if (rowOf(number) !== null) {
      facts.push(...judged(probe, rowOf(number)).slice(1).filter(([, text]) => text).map(([name, text]) => `${name}: ${text}`));
    }
    const text = texts[number].length > 300 ? `${texts[number].slice(0, 299)}…` : texts[number];
    return [element("strong", {}, text), element("div", { className: "quiet" }, facts.join(" · "))];
  }

  function chooseBasis() {
    const { layers, components, best } = view();
    const before = Number($("layer-number").value || best);
    const distances = layers.map((own) => Math.abs(own - before));
    $("layer").max = layers.length - 1;
    $("layer").value = distances.indexOf(Math.min(...distances));
    $("dimensions").options[1].disabled = components < 3;
    if (components < 3) $("dimensions").value = "2";
    const shown = shownBlocks();
    $("datasets").replaceChildren(...blocks().map((block) => {
      const box = element("input", { type: "checkbox", checked: shown.includes(block) });
      box.addEventListener("change", () => {
        const boxes = [...$("datasets").querySelectorAll("input")];
        ticked = new Set(blocks().filter((_, k) => boxes[k].checked).map(({ dataset }) => dataset));
        draw();
      });
      return element("label", {}, box, block.dataset);
    }));
  }

  /** Fill in the controls of a model, and then go to one of its bases if that is named. */
  function chooseOrigin(basis) {
    if (basis !== undefined) $("origin").value = origins.indexOf(data.views[basis].origin);
    const origin = origins[$("origin").value];
    const own = [...data.views.entries()].filter(([, one]) => one.origin === origin);
    fill($("basis"), own.map(([number, one]) => [one.basis, number]));
    if (basis !== undefined) $("basis").value = basis;
    chooseProbe(probe?.origin === origin ? probe : probes.find((one) => one.origin === origin));
    chooseBasis();
  }

  function hideTip() {
    isPointing = false;
    $("tip").hidden = true;
  }

  function showTip({ points: [{ pointNumber, curveNumber }] }) {
    if (!isPointing || curveNumber || !points[pointNumber]) return;
    $("tip").replaceChildren(...description(points[pointNumber]));
    $("tip").hidden = false;
  }

  function placeTip(event) {
    const frame = plot.getBoundingClientRect();
    const [x, y] = [event.clientX - frame.left, event.clientY - frame.top];
    const isRight = x > frame.width / 2;
    isPointing = event.pointerType !== "touch" && !event.buttons;
    if (!isPointing) hideTip();
    Object.assign($("tip").style, {
      top: `${y + 14}px`,
      left: isRight ? "auto" : `${x + 14}px`,
      right: isRight ? `${frame.width - x + 14}px` : "auto",
    });
  }

  function choose(number) {
    // In 3-D, drawing inside Plotly's click would fire the click again.
    if (number !== chosen) setTimeout(() => draw());
    chosen = number;
  }

  function press(event) {
    const step = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 }[event.key];
    if (event.key === "Escape") choose(null);
    if (event.key === "Enter" && !$("chosen").hidden && rowOf(chosen) !== null) {
      event.preventDefault();
      find(probe, chosen);
    }
    if (!step || !points.length) return;
    event.preventDefault();
    const axis = Number(["ArrowUp", "ArrowDown"].includes(event.key));
    const sorted = [...points].sort((a, b) => step * (coordinate(a, axis) - coordinate(b, axis)));
    choose(sorted[(sorted.findLastIndex(({ number }) => number === chosen) + 1) % sorted.length].number);
  }

  function link() {
    keepCamera();
    const state = new URLSearchParams({ basis: $("basis").value, layer: layer(), view: $("dimensions").value });
    state.set("colour", columns[$("colour").value].name);
    for (const block of shownBlocks()) state.append("data", block.dataset);
    if (probe) state.set("probe", probes.indexOf(probe));
    if (chosen !== null) state.set("statement", chosen);
    if (is3d()) state.set("camera", ["eye", "up", "center"].flatMap((part) => [..."xyz"].map((k) => camera[part][k].toFixed(3))));
    return `#explorer?${state}`;
  }

  /** Take up the view that the address names, as far as this report has it. */
  async function follow() {
    if (!location.hash.startsWith("#explorer?")) return;
    const state = new URLSearchParams(location.hash.slice("#explorer?".length));
    const numbers = (state.get("camera") ?? "").split(",").map(Number);
    const hasNewCamera = numbers.length === 9 && numbers.every(Number.isFinite);
    if (hasNewCamera) {
      const part = (k) => ({ x: numbers[k], y: numbers[k + 1], z: numbers[k + 2] });
      camera = { eye: part(0), up: part(3), center: part(6) };
    }
    ticked = state.has("data") ? new Set(state.getAll("data")) : null;
    probe = probes[parseInt(state.get("probe"))];
    chosen = state.has("statement") ? Number(state.get("statement")) : null;
    $("layer-number").value = parseInt(state.get("layer")) || 0;
    $("dimensions").value = state.get("view") === "3" ? "3" : "2";
    const basis = parseInt(state.get("basis"));
    chooseOrigin(data.views[basis] ? basis : 0);
    $("colour").value = Math.max(columns.findIndex(({ name }) => name === state.get("colour")), 0);
    await draw({ hasNewCamera });
    document.getElementById("explorer").scrollIntoView();
  }

  async function copyLink() {
    history.replaceState(null, "", link());
    $("copied").textContent = "The address bar now holds this view.";
    await navigator.clipboard?.writeText(location.href).then(() => { $("copied").textContent = "Copied."; }, () => {});
  }

  async function saveImage() {
    keepCamera();
    const figure = { data: plot.data, layout: { ...plot.layout, ...(is3d() && { scene: { ...plot.layout.scene, camera } }) } };
    const url = await Plotly.toImage(figure, { format: "png", width: 900, height: 600, scale: 2 });
    const title = [view().origin, $("status").textContent].filter(Boolean).join(": ");
    save(await withLegend(url, title, legend, theme()), `explorer_layer_${layer()}.png`);
  }

  fill($("origin"), origins.map((name, number) => [name || "unnamed", number]));
  $("origin").parentElement.hidden = origins.length < 2;
  $("origin").addEventListener("change", () => { chooseOrigin(); draw(); });
  $("basis").addEventListener("change", () => { chooseBasis(); draw(); });
  for (const id of ["colour", "dimensions"]) $(id).addEventListener("change", () => draw());
  $("layer").addEventListener("input", () => draw());
  $("find").addEventListener("click", () => find(probe, chosen));
  $("link").addEventListener("click", copyLink);
  $("save").addEventListener("click", saveImage);
  plot.addEventListener("pointermove", placeTip, true);
  plot.addEventListener("pointerleave", hideTip);
  plot.addEventListener("wheel", hideTip, { capture: true, passive: true });
  plot.addEventListener("keydown", press);
  addEventListener("scroll", hideTip, { passive: true });
  addEventListener("hashchange", follow);
  addEventListener("beforeprint", () => { isPrinting = true; draw(); });
  addEventListener("afterprint", () => { isPrinting = false; draw(); });
  matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", () => draw());
  $("panel").hidden = false;
  chooseOrigin();
  await draw();
  plot.on("plotly_hover", showTip);
  plot.on("plotly_unhover", () => { $("tip").hidden = true; });
  plot.on("plotly_click", ({ points: [{ pointNumber, curveNumber }] }) => curveNumber || choose(points[pointNumber].number));
  await follow();

  /** Ring a statement, at its probe's layer and on its own data set's components if there are any. */
  return async function show(own, number, [dataset, place]) {
    const holding = data.blocks
      .filter((block) => data.views[block.view].origin === own.origin && block.dataset === dataset)
      .filter((block) => block.rows.some((row) => data.statement[row] === number));
    const block = holding.find((one) => one.own) ?? holding[0];
    chosen = number;
    if (block) {
      [ticked, probe] = [new Set([dataset]), own];
      $("layer-number").value = parseInt(place);
      chooseOrigin(block.view);
    }
    await draw();
    if (!block) $("status").prepend("That statement is not among the explorer's points. ");
    $("legend").scrollIntoView();
    plot.focus({ preventScroll: true });
  };
}
