// Draws the report. Its strings reach the page only as text nodes, never as markup.
'use strict';

const report = JSON.parse(document.getElementById('report').textContent);
const BLUE = '#2b6cb0';
const ORANGE = '#ed9b40';
const GREY = '#a9b8c7';

const byId = (id) => document.getElementById(id);

function add(parent, tag, text = '') {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function addRow(table, cells, tag = 'td') {
  const row = add(table, 'tr');
  for (const cell of cells) add(row, tag, cell);
  return row;
}

function duration(ns) {
  const [scale, unit] = [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs']].find(([s]) => ns >= s) ?? [1, 'ns'];
  return `${Number((ns / scale).toPrecision(4))} ${unit}`;
}

const percent = (share) => (share === null ? '–' : `${(100 * share).toFixed(1)}%`);
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function draw(id, type, data, options) {
  const common = {animation: false, maintainAspectRatio: false};
  new Chart(byId(id), {type, data, options: {...common, ...options}});
}

const steps = (label, values, interval, colour) => ({
  label, data: [...values, 0].map((y, bin) => ({x: bin * interval, y})), stepped: true, fill: true,
  pointRadius: 0, borderWidth: 1.5, borderColor: colour, backgroundColor: `${colour}22`,
});

const overTime = (scales) => ({
  interaction: {mode: 'nearest', axis: 'x', intersect: false},
  scales: {
    x: {type: 'linear', ticks: {callback: duration}, title: {display: true, text: 'since the first doorbell'}},
    ...scales,
  },
  plugins: {legend: {display: 'right' in scales}, tooltip: {callbacks: {title: ([item]) => duration(item.raw.x)}}},
});

function showHeading() {
  byId('title').textContent = `hblsim ${report.hblsim_version}: ${report.cards} × ${report.chip}`;
  byId('programs').textContent = (report.programs ?? [])
      .map((program) => `${program.copies} × ${program.argv.map(quoted).join(' ')}`).join('\n') || report.workload_path;
  byId('programs').hidden = !byId('programs').textContent;
  byId('caveat').textContent = `Simulated: ${report.caveat}.`;

  const unfinished = report.latency_budget.unfinished_wqes;
  byId('warnings').textContent = [
    report.exit_status !== 0 && `The run failed with status ${report.exit_status}.`,
    !report.reproducible && `Not reproducible: ${report.irreproducible_because.join('; ')}.`,
    unfinished !== 0 && `${unfinished} WQEs never completed, and are left out.`,
    report.deadlock && `A PFC deadlock formed among ${report.deadlock.switches.join(', ')}.`,
    ...report.faults.map((fault) => `Fault ${fault.spec}: injected ${fault.strikes} times.`),
  ].filter(Boolean).join(' ');

  for (const [name, value] of [
    ['goodput', `${report.goodput_gbps.toFixed(2)} Gb/s`],
    ['active time', duration(report.active_time_ns)],
    ...('step_time_ns' in report ? [['step time', duration(report.step_time_ns)], ['exposed', duration(report.exposed_communication_ns)]] : []),
    ['WQEs', report.wqes.toLocaleString('en')],
    ['median WQE', duration(report.wqe_p50_ns)],
    ['99th percentile', duration(report.wqe_p99_ns)],
    ['QP cache hits', percent(report.context_hit_rate)],
    ['TLB hits', percent(report.tlb_hit_rate)],
  ]) {
    add(add(byId('figures'), 'div', name), 'b', value);
  }
  add(byId('verdict'), 'b', 'Bottleneck: ');
  byId('verdict').append(`${report.utilisation.verdict}.`);
  if (report.what_if?.length) addRow(byId('what-if'), ['if this were better', 'speed', 'next bottleneck', 'change'], 'th');
  for (const {suspect, gain, bottleneck, failure, change} of report.what_if ?? []) {
    addRow(byId('what-if'), [suspect, (gain > 0 ? '+' : '') + percent(gain), bottleneck ?? failure, change]);
  }
}

function showBudget() {
  const {stages, total} = report.latency_budget;
  const waiting = [];
  const service = [];
  let start = 0;
  for (const stage of Object.values(stages)) {
    waiting.push([start, start + stage.waiting_ns]);
    service.push([start + stage.waiting_ns, start += stage.mean_ns]);
  }
  const label = (item) => `${item.dataset.label}: ${duration(item.raw[1] - item.raw[0])}`;
  draw('waterfall', 'bar', {
    labels: Object.keys(stages),
    datasets: [
      {label: 'service', data: service, backgroundColor: BLUE, minBarLength: 2},
      {label: 'waiting', data: waiting, backgroundColor: ORANGE},
    ],
  }, {
    indexAxis: 'y',
    interaction: {mode: 'index', axis: 'y', intersect: false},
    scales: {x: {min: 0, ticks: {callback: duration}}, y: {stacked: true}},
    plugins: {tooltip: {callbacks: {label}}},
  });

  const columns = {service: 'service_ns', waiting: 'waiting_ns', median: 'p50_ns', p99: 'p99_ns', max: 'max_ns'};
  addRow(byId('budget'), ['stage', ...Object.keys(columns)], 'th');
  for (const [name, line] of Object.entries({...stages, total})) {
    addRow(byId('budget'), [name, ...Object.values(columns).map((key) => duration(line[key]))]);
  }
}

function showThroughput() {
  const {interval_ns: interval, payload_bytes: bytes} = report.throughput;
  draw('throughput', 'line', {datasets: [steps('Gb/s', bytes.map((count) => 8 * count / interval), interval, BLUE)]},
      overTime({y: {min: 0, title: {display: true, text: 'Gb/s'}}}));
}

// As the report gives the others.
function percentiles(times) {
  const sorted = Float64Array.from(times).sort();
  return report.distributions.wqe.map(([rank]) => [rank, sorted[Math.max(Math.ceil(rank * sorted.length / 100) - 1, 0)]]);
}

function showDistributions() {
  const flows = (report.workload?.flows ?? []).map((flow) => flow.time_ns).filter((ns) => ns !== null);
  const curves = [
    ['WQEs', report.distributions.wqe, BLUE],
    ['messages, from arrival', report.distributions.from_arrival, ORANGE],
    ['flows and collectives, from arrival', flows.length !== 0 && percentiles(flows), ORANGE],
  ].filter(([, points]) => points);
  draw('distributions', 'line', {
    datasets: curves.map(([label, points, colour]) => ({
      label, data: points.map(([y, x]) => ({x, y})), stepped: 'after', pointRadius: 1.5, borderWidth: 1.5,
      borderColor: colour, backgroundColor: colour,
    })),
  }, {
    interaction: {mode: 'nearest', intersect: false},
    scales: {
      x: {type: 'logarithmic', ticks: {callback: duration, maxTicksLimit: 7, maxRotation: 0},
          afterBuildTicks: (axis) => { axis.ticks = axis.ticks.filter(({value}) => /^[13]e/.test(value.toExponential())); }},
      y: {min: 0, max: 100, ticks: {callback: (value) => `${value}%`}},
    },
    plugins: {tooltip: {callbacks: {title: ([item]) => duration(item.raw.x)}}},
  });
}

function showUtilisation() {
  const busiest = report.utilisation.resources
      .filter((load, i, all) => all.findIndex((other) => other.resource === load.resource) === i)
      .slice(0, 12);
  const dataset = (kind, label, backgroundColor) => ({
    label, backgroundColor, data: busiest.map((load) => (load.kind === kind ? 100 * load.utilisation : null)),
  });
  draw('utilisation', 'bar', {
    labels: busiest.map((load) => `${load.resource}, ${load.place}`),
    datasets: [dataset('server', 'server: time busy', BLUE), dataset('window', 'window: mean fill', GREY)],
  }, {
    indexAxis: 'y',
    scales: {x: {min: 0, max: 100, ticks: {callback: (value) => `${value}%`}}, y: {stacked: true, ticks: {autoSkip: false}}},
  });
}

function showParameters() {
  const fill = (table, rows) => {
    addRow(table, ['key', 'value', 'basis'], 'th');
    for (const [key, {value, basis}] of rows) addRow(table, [key, value, basis]).className = basis;
  };
  const all = Object.entries(report.parameters);
  const [changed, rest] = [true, false].map((wanted) => all.filter(([, {basis}]) => (basis === 'user') === wanted));
  if (changed.length !== 0) fill(byId('changed'), changed);
  byId('unchanged').textContent = `${rest.length} at their defaults`;
  const half = Math.ceil(rest.length / 2);
  for (const part of [rest.slice(0, half), rest.slice(half)]) fill(add(add(byId('parameters'), 'div'), 'table'), part);
}

showHeading();
showParameters();
if (report.latency_budget.wqes === 0) {
  byId('charts').remove();
} else {
  showBudget();
  showThroughput();
  showUtilisation();
  showDistributions();
  showRanks();
  if (report.switch.forwarded_frames === 0) {
    for (const part of document.querySelectorAll('.switched')) part.remove();
  } else {
    showQueues();
    showFabric();
  }
}
document.body.dataset.charts = Object.keys(Chart.instances).length;
