// One labelled frame, as sent by snapshot.py: a picture, a map of segments, and their regions at each level.

function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Blob([bytes]);
}

export async function unpack(text, Type) {
  const stream = fromBase64(text).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(stream).arrayBuffer());
}

/** Gives cell i of the canvas the colour `colours[cells[i]]`, as [r, g, b], with an alpha, or null for none. */
export function colourCells(canvas, cells, columns, colours) {
  const table = Uint32Array.from(colours, (rgb) => (rgb ? ((rgb[3] ?? 255) << 24) | (rgb[2] << 16) | (rgb[1] << 8) | rgb[0] : 0));
  const image = new ImageData(columns, cells.length / columns);
  const pixels = new Uint32Array(image.data.buffer);
  for (let at = 0; at < cells.length; at++) pixels[at] = table[cells[at]];
  Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export class Snapshot {
  static async decode(message) {
    const decodePicture = (text) => text && createImageBitmap(fromBase64(text));
    const [picture, map] = await Promise.all([message.picture, message.map].map(decodePicture));
    return Object.assign(new Snapshot(), message, { picture, map, segments: await unpack(message.segments, Uint16Array) });
  }

  /** The row of the segment table at a point in the frame's pixels, or null outside it. */
  segmentAt([x, y]) {
    if (!(x >= 0 && x < this.width && y >= 0 && y < this.height)) return null;
    return this.segments[Math.floor((y / this.height) * this.rows) * this.columns + Math.floor((x / this.width) * this.columns)];
  }

  /** One for each class, or null where there is no evidence. */
  posteriors(segment) {
    const total = this.weights[segment].reduce((sum, weight) => sum + weight);
    return total ? this.weights[segment].map((weight) => weight / total) : null;
  }

  /** The segment's entry in `kinds`, as {name, label, colour}, or null where there is no evidence. */
  kind(segment) {
    return this.kinds[this.segmentKinds[segment]] ?? null;
  }

  /** The model's kind for the segment, and how sure it is. */
  guess(segment) {
    return this.kind(segment) ? `${this.kind(segment).name} ${this.confidence[segment]}%` : "unknown";
  }

  /** Each segment's region or, given a `segment`, whether it shares that one's. */
  groups(level, segment) {
    const { regions } = this.levels[Math.min(level, this.levels.length - 1)];
    return segment === undefined ? regions : regions.map((region) => region === regions[segment]);
  }

  /** Gives each segment the colour `colourOf(segment)`. */
  paint(canvas, colourOf) {
    colourCells(canvas, this.segments, this.columns, this.ids.map((_, segment) => colourOf(segment)));
  }

  /** An SVG path, in cells, round every region of a level, or only that of a `segment`. */
  borders(level, segment) {
    const [{ segments, columns }, groups] = [this, this.groups(level, segment)];
    let path = "";
    for (let at = 0; at < segments.length; at++) {
      const x = at % columns, y = (at - x) / columns, group = groups[segments[at]];
      if (x && group !== groups[segments[at - 1]]) path += `M${x} ${y}v1`;
      if (y && group !== groups[segments[at - columns]]) path += `M${x} ${y}h1`;
    }
    return path;
  }
}
