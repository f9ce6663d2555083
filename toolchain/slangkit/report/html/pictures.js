/** `text` is base64 of red, green and blue bytes, row by row. */
function canvasOf(text, width, label) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const height = bytes.length / 3 / width;
  const pixels = new ImageData(width, height);
  for (let i = 0; i < width * height; i++) pixels.data.set([...bytes.subarray(3 * i, 3 * i + 3), 255], 4 * i);
  const style = { aspectRatio: Math.min(Math.max(width / height, 0.5), 8) };
  const canvas = html("canvas", { width, height, style, role: "img", "aria-label": label });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

function picturesView({ buffer, pictures }) {
  const { width, about, ...three } = DATA.pictures[pictures];
  const panel = ([label, text]) => html("div", canvasOf(text, width, label), html("span.quiet", label));
  return html(
    "figure.pictures",
    html("div", Object.entries(three).map(panel)),
    html("figcaption.quiet", html("code", buffer), ": ", about),
  );
}
