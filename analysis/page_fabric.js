// The pictures of a run on many cards: its fabric, and a row of time for each rank or card.
'use strict';

// From grey through yellow to red.
const loadColour = (share) => `hsl(${Math.round(60 * (1 - share))}, ${Math.round(90 * Math.sqrt(share))}%, ${Math.round(80 - 38 * share)}%)`;

function addShape(parent, tag, attributes, text = '') {
  const shape = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

// Each card and switch, on the row of its tier.
function placeNodes(links, nodeOf, width, rowHeight) {
  const tiers = new Map(report.switches.map(({name, tier}) => [name, tier + 1]));
  const cards = new Set(links.flatMap((link) => [nodeOf(link.from), nodeOf(link.to)]).filter((name) => !tiers.has(name)));
  const rows = [[...cards].sort((a, b) => a.localeCompare(b, 'en', {numeric: true}))];
  for (const [name, tier] of tiers) (rows[tier] ??= []).push(name);
  const places = new Map();
  rows.forEach((row, tier) => row.forEach((name, i) => places.set(name, {
    x: width * (i + 0.5) / row.length, y: rowHeight * (rows.length - 1 - tier) + 14, room: width / row.length,
  })));
  return {places, height: rowHeight * (rows.length - 1) + 28};
}

function showFabric() {
  const WIDTH = 1120;
  const switches = new Set(report.switches.map(({name}) => name));
  const nodeOf = (end) => (switches.has(end) ? end : end.replace(/ port \d+$/, ''));
  const {places, height} = placeNodes(report.links, nodeOf, WIDTH, 130);
  const svg = byId('fabric');
  svg.setAttribute('viewBox', `0 0 ${WIDTH} ${height}`);

  // The busiest link between two nodes stands for them all, and the busiest are drawn last.
  const byLoad = [...report.links].sort((a, b) => a.utilisation - b.utilisation);
  const ends = (link) => [nodeOf(link.from), nodeOf(link.to)].sort();
  const busiest = new Map(byLoad.map((link) => [JSON.stringify(ends(link)), link]));
  for (const link of [...busiest.values()].sort((a, b) => a.utilisation - b.utilisation)) {
    const [a, b] = ends(link).map((name) => places.get(name));
    const bow = a.y === b.y ? -40 : 0;
    const line = addShape(svg, 'path', {
      'd': `M${a.x} ${a.y}Q${(a.x + b.x) / 2} ${(a.y + b.y) / 2 + bow} ${b.x} ${b.y}`, 'fill': 'none',
      'stroke': loadColour(link.utilisation), 'stroke-width': 1 + 2 * link.utilisation,
    });
    addShape(line, 'title', {}, `${link.name}: ${percent(link.utilisation)} busy, paused for ${duration(link.paused_ns)}`);
  }
  for (const [name, {x, y, room}] of places) {
    const width = Math.min(7 * name.length + 10, 0.9 * room);
    const box = addShape(svg, 'rect', {x: x - width / 2, y: y - 10, width, height: 20, rx: 3, fill: switches.has(name) ? BLUE : '#5b6773'});
    addShape(box, 'title', {}, name);
    if (width >= 6 * name.length) addShape(svg, 'text', {x, y: y + 4}, name);
  }

  addRow(byId('links'), ['busiest links', 'busy', 'longest queue', 'paused'], 'th');
  for (const link of byLoad.slice(-10).reverse()) {
    const queue = link.longest_queue_bytes === undefined ? '–' : `${Math.round(link.longest_queue_bytes / 1024)} KiB`;
    addRow(byId('links'), [link.name, percent(link.utilisation), queue, duration(link.paused_ns)]);
  }
}

function showQueues() {
  const {interval_ns: interval, longest_queue_bytes: queues, pauses} = report.throughput;
  draw('queues', 'line', {
    datasets: [
      steps('longest queue, KiB', queues.map((bytes) => bytes / 1024), interval, BLUE),
      {...steps('pauses sent', pauses, interval, ORANGE), yAxisID: 'right'},
    ],
  }, overTime({
    y: {min: 0, title: {display: true, text: 'KiB'}},
    right: {min: 0, suggestedMax: 1, position: 'right', grid: {display: false}, ticks: {precision: 0}, title: {display: true, text: 'pauses'}},
  }));
}

// A row is {name, spans}, and a span is [start, end, colour, top, height], the last two as shares of the row.
function showRows(rows, note) {
  const [LEFT, WIDTH, AXIS] = [64, 1040, 22];
  const rowHeight = Math.max(Math.min(Math.floor(640 / rows.length), 22), 1);
  const [first, last] = rows.flatMap((row) => row.spans)
      .reduce(([from, to], [start, end]) => [Math.min(from, start), Math.max(to, end)], [Infinity, 0]);
  const xOf = (ns) => LEFT + WIDTH * (ns - first) / (last - first);
  const canvas = byId('ranks');
  [canvas.width, canvas.height] = [2 * (LEFT + WIDTH + 16), 2 * (rowHeight * rows.length + AXIS)];
  const pen = canvas.getContext('2d');
  pen.scale(2, 2);
  pen.font = '11px system-ui, sans-serif';
  const filled = rowHeight - (rowHeight > 4 ? 1 : 0);
  rows.forEach(({name, spans}, i) => {
    pen.fillStyle = '#5b6773';
    if (i % Math.ceil(12 / rowHeight) === 0) pen.fillText(name, 0, i * rowHeight + Math.max(rowHeight / 2 + 4, 9));
    for (const [start, end, colour, top = 0, height = 1] of spans) {
      pen.fillStyle = colour;
      pen.fillRect(xOf(start), i * rowHeight + top * filled, Math.max(xOf(end) - xOf(start), 0.5), height * filled);
    }
  });
  pen.fillStyle = '#5b6773';
  for (let tick = 0; tick <= 8; ++tick) {
    pen.textAlign = tick === 8 ? 'right' : 'center';
    pen.fillText(duration((last - first) * tick / 8), LEFT + WIDTH * tick / 8, rowHeight * rows.length + 16);
  }
  byId('ranks-note').textContent = note;
  canvas.dataset.rows = rows.length;
}

function showRanks() {
  if (report.workload) {
    return showRows(report.workload.ranks.map((rank) => ({
      name: `rank ${rank.rank}`,
      spans: [...rank.compute.map((span) => [...span, BLUE, 0, 0.5]), ...rank.communication.map((span) => [...span, ORANGE, 0.5, 0.5])],
    })), 'Computation is blue, and communication orange. Orange with no blue above it is exposed.');
  }
  const {interval_ns: interval, cards} = report.throughput;
  const peak = cards.reduce((most, {payload_bytes: bytes}) => Math.max(most, ...bytes), 1);
  showRows(cards.map(({card, payload_bytes: bytes}) => ({
    name: `hbl_${card}`,
    spans: bytes.map((count, bin) => [bin * interval, (bin + 1) * interval, `rgba(43, 108, 176, ${count / peak})`]),
  })), `Payload that each card received. The darkest blue is ${(8 * peak / interval).toFixed(0)} Gb/s.`);
}
