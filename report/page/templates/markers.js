// The explorer's colours and shapes. A legend is a list of [text, colour, glyph].

/** All that Plotly has in 3-D. Further data sets get them again, larger. */
const SHAPES = [
  ["circle", "●"], ["diamond-open", "◇"], ["cross", "✚"], ["square-open", "□"],
  ["diamond", "◆"], ["circle-open", "○"], ["x", "✖"], ["square", "■"],
];

/** Colour by category. Beyond the palette, values differ in shape too if `mayShape`. */
function categories(column, codes, { palette, grey }, mayShape) {
  const counts = new Map();
  for (const code of codes) if (code >= 0) counts.set(code, (counts.get(code) ?? 0) + 1);
  const shapes = mayShape ? [SHAPES[0], SHAPES[4], SHAPES[7]] : [SHAPES[0]];
  const room = palette.length * shapes.length;
  const named = column.values.length <= room
    ? [...column.values.keys()]
    : [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a)).slice(0, room);
  const order = new Intl.Collator("en", { numeric: true });
  if (!column.colours) named.sort((a, b) => order.compare(column.values[a], column.values[b]));
  const styles = new Map(named.map((code, k) => [
    code,
    [column.colours?.[k] ?? palette[k % palette.length], ...shapes[Math.floor(k / palette.length)]],
  ]));
  const rest = [grey, ...(mayShape ? SHAPES[5] : SHAPES[0])];
  const own = codes.map((code) => styles.get(code) ?? rest);
  const legend = named
    .filter((code) => counts.has(code))
    .map((code) => [column.values[code], styles.get(code)[0], styles.get(code)[2]]);
  if (own.includes(rest)) legend.push(["other or missing", rest[0], rest[2]]);
  return [{ color: own.map((style) => style[0]), symbol: own.map((style) => style[1]) }, legend];
}

/** Colour by number. A column with `ends` runs through 0, from one class to the other. */
function scale(column, values, { palette, grey }) {
  const marker = {
    color: values.map((value) => value ?? grey),
    symbol: values.map((value) => (value === null ? "circle-open" : "circle")),
    colorscale: column.ends ? [[0, palette[1]], [0.5, "#c8c8c8"], [1, palette[0]]] : "Viridis",
    ...(column.ends && { cmid: 0 }),
    showscale: values.some((value) => value !== null),
    colorbar: { thickness: 12, outlinewidth: 0 },
  };
  const legend = column.ends?.map((name, k) => [`towards ${name}`, palette[1 - k], "●"]) ?? [];
  return [marker, values.includes(null) ? [...legend, ["missing", grey, "○"]] : legend];
}

/** Give each of several data sets its own shape. `places` holds each point's data set. */
function shapesOf(names, places, size, ink) {
  const shape = (place) => SHAPES[place % SHAPES.length];
  const round = (place) => Math.floor(place / SHAPES.length);
  const marker = {
    symbol: places.map((place) => shape(place)[0]),
    size: places.map((place) => size * (1.15 + round(place))),
  };
  return [marker, names.map((name, k) => [name + (round(k) ? " (larger)" : ""), ink, shape(k)[1]])];
}

/** Put a title and a legend above a picture of the plot, and return all as a PNG. */
async function withLegend(url, title, legend, { ink, paper }) {
  const picture = element("img", { src: url });
  await picture.decode();
  const [LINE, MARGIN] = [40, 24];
  const canvas = element("canvas", { width: picture.width });
  const pen = canvas.getContext("2d");
  const font = "26px system-ui, sans-serif";
  pen.font = font;
  let [x, y] = [MARGIN, 2 * LINE];
  const placed = legend.map(([text, colour, glyph]) => {
    const width = pen.measureText(text).width + 2 * LINE;
    if (x > MARGIN && x + width > canvas.width) [x, y] = [MARGIN, y + LINE];
    x += width;
    return [text, colour, glyph, x - width, y];
  });
  canvas.height = y + MARGIN + picture.height;
  const write = (text, colour, left, top) => {
    Object.assign(pen, { font, fillStyle: colour });
    pen.fillText(text, left, top, canvas.width - left - MARGIN);
  };
  pen.fillStyle = paper;
  pen.fillRect(0, 0, canvas.width, canvas.height);
  write(title, ink, MARGIN, LINE);
  for (const [text, colour, glyph, left, top] of placed) {
    write(glyph, colour, left, top);
    write(text, ink, left + 0.8 * LINE, top);
  }
  pen.drawImage(picture, 0, y + MARGIN);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
