// One labelled frame, as sent by snapshot.py: a picture, a map of segments, and their regions at each level.

import { classes } from "./page.js";

function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Blob([bytes]);
}

export const decodePicture = (text) => text && createImageBitmap(fromBase64(text));

export async function unpack(text, Type) {
  const stream = fromBase64(text).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(stream).arrayBuffer());
}

/** A canvas on which cell i has the colour `colours[cells[i]]`, given as [r, g, b], with an alpha, or null for none. */
export function colourCells(cells, columns, colours, canvas = document.createElement("canvas")) {
  const table = new Uint32Array(colours.length);
  colours.forEach((rgb, at) => (table[at] = rgb ? ((rgb[3] ?? 255) << 24) | (rgb[2] << 16) | (rgb[1] << 8) | rgb[0] : 0));
  const image = new ImageData(columns, cells.length / columns);
  const pixels = new Uint32Array(image.data.buffer);
  for (let at = 0; at < cells.length; at++) pixels[at] = table[cells[at]];
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export class Snapshot {
  static async decode(message) {
    const [picture, segments, ids, weights, segmentKinds, confidence, ...regions] = await Promise.all([
      decodePicture(message.picture),
      unpack(message.segments, Uint16Array),
      unpack(message.ids, BigInt64Array),
      unpack(message.weights, Uint8Array),
      unpack(message.segmentKinds, Uint8Array),
      unpack(message.confidence, Float32Array),
      ...message.levels.map((level) => unpack(level.regions, Int32Array)),
    ]);
    const levels = [
      { name: "base", regions: Int32Array.from(ids.keys()) },
      ...message.levels.map((level, at) => ({ name: String(level.height), regions: regions[at] })),
    ];
    const arrays = { segments, ids, weights, segmentKinds, confidence };
    return Object.assign(new Snapshot(), message, arrays, { picture, levels, outlines: new Map() });
  }

  /** The segment at a point given as fractions of the picture's sides, or null outside it. */
  segmentAt({ x, y }) {
    if (!(x >= 0 && x < 1 && y >= 0 && y < 1)) return null;
    return this.segments[Math.floor(y * this.rows) * this.columns + Math.floor(x * this.columns)];
  }

  /** One for each class, or null where there is no evidence. */
  posteriors(segment) {
    const weights = [...this.weights.subarray(segment * classes.length, (segment + 1) * classes.length)];
    const total = weights.reduce((sum, weight) => sum + weight);
    return total ? weights.map((weight) => weight / total) : null;
  }

  /** The segment's entry in `kinds`, as {name, label, colour}, or null where there is no evidence. */
  kind(segment) {
    return this.kinds[this.segmentKinds[segment]] ?? null;
  }

  regions(level) {
    return this.levels[Math.min(level, this.levels.length - 1)].regions;
  }

  /** The segments that share a region with `segment`. */
  members(segment, level) {
    const regions = this.regions(level);
    return [...regions.keys()].filter((other) => regions[other] === regions[segment]);
  }

  /** A canvas on which each segment has its colour from `colours`. */
  paint(colours, canvas) {
    return colourCells(this.segments, this.columns, colours, canvas);
  }

  outline(level) {
    if (!this.outlines.has(level)) this.outlines.set(level, this.borders(this.regions(level)));
    return this.outlines.get(level);
  }

  /** A path, in cells, between the segments whose `groups` differ. */
  borders(groups) {
    const { segments, columns, rows } = this;
    const path = new Path2D();
    const trace = (lines, length, lineStep, step, add) => {
      for (let line = 1; line < lines; line++) {
        let start = -1;
        for (let along = 0; along <= length; along++) {
          const at = line * lineStep + along * step;
          const border = along < length && groups[segments[at]] !== groups[segments[at - lineStep]];
          if (border && start < 0) start = along;
          if (!border && start >= 0) {
            add(line, start, along);
            start = -1;
          }
        }
      }
    };
    trace(rows, columns, columns, 1, (y, from, to) => (path.moveTo(from, y), path.lineTo(to, y)));
    trace(columns, rows, 1, columns, (x, from, to) => (path.moveTo(x, from), path.lineTo(x, to)));
    return path;
  }
}
