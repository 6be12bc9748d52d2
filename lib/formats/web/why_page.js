// The findings and the timeline. Names reach the page only as text, never as markup.
/* global STATE_COLOURS, Timeline, element, formatAmount, textElement */
'use strict';

const MAX_IDLE_GROUPS = 8;

// The legend also serves the timeline, so it has the states that occur only there.
function showSplit(split, waits) {
  const listed = new Set(waits.map(([, , , state, , , isIdle]) => (isIdle ? 'idle' : state)));
  const total = split.reduce((sum, [, ns]) => sum + ns, 0);
  for (const [state, ns] of [...split].sort((a, b) => b[1] - a[1])) {
    if (ns === 0 && !listed.has(state)) continue;
    const share = ns > 0 ? ` ${(100 * ns / total).toFixed(1)}%` : '';
    const entry = textElement('span', state + share);
    entry.prepend(document.createElement('i'));
    entry.firstChild.style.background = STATE_COLOURS[state];
    element('split-legend').append(entry, ' ');
    if (ns === 0) continue;
    const part = document.createElement('div');
    part.style.flex = `${1000 * ns / total}`;
    part.style.background = STATE_COLOURS[state];
    part.title = `${state}: ${formatAmount(ns, true)}`;
    element('split').append(part);
  }
}

function findingElement({share, time, state, text, evidence, next}) {
  const amount = document.createElement('div');
  amount.append(textElement('b', share), time);
  const words = document.createElement('div');
  words.append(textElement('b', text),
      ...[...evidence, `next: ${next}`].map((line) => textElement('code', line)));
  const item = document.createElement('li');
  item.style.borderLeftColor = STATE_COLOURS[state];
  item.append(amount, words);
  return item;
}

function showWait(event, wait, sentences) {
  const tooltip = element('tooltip');
  tooltip.hidden = !wait;
  if (!wait) return;
  const length = formatAmount(wait.end - wait.start, true);
  tooltip.replaceChildren(
      textElement('div', `${wait.state}, ${length}`), textElement('div', sentences[wait.sentence]));
  tooltip.style.left = '0';
  const rightmost = window.innerWidth - tooltip.offsetWidth - 8;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, rightmost))}px`;
  const lowest = window.innerHeight - tooltip.offsetHeight - 18;
  const top = event.clientY + (event.clientY < lowest ? 18 : -8 - tooltip.offsetHeight);
  tooltip.style.top = `${top}px`;
}

function showTimeline(data) {
  const some = data.lanes.length < data.threads ?
      ` Of ${data.threads} threads, these are the ${data.lanes.length} that worked most.` : '';
  element('timeline-help').textContent =
      'Green is running, or waits too short to be listed; faint grey is idle. ' +
      `Point at a wait for its chain; click it to zoom in, and a name to zoom out.${some}`;
  const canvas = element('timeline');
  const timeline = new Timeline(canvas, data);
  const point = (event, wait) => {
    if (wait !== (timeline.chain[0] || null)) timeline.select(wait);
    showWait(event, wait, data.sentences);
  };
  canvas.addEventListener('mousemove', (event) => point(event, timeline.waitAt(event)));
  canvas.addEventListener('mouseleave', (event) => point(event, null));
  canvas.addEventListener('click', (event) => timeline.zoom(timeline.waitAt(event)));
  window.addEventListener('resize', () => timeline.paint());
  return timeline;
}

function showPage({verdict, split, findings, idle, timeline}) {
  element('why-title').textContent = document.title;
  element('verdict').textContent = verdict + (findings.length ? '' : ' Nothing stands out.');
  showSplit(split, timeline.waits);
  element('findings').append(...findings.map(findingElement));
  element('idle').textContent =
      idle.length ? ['Idle, and left out:', ...idle.slice(0, MAX_IDLE_GROUPS)].join('\n') : '';
  window.threadTimeline = showTimeline(timeline);
}

showPage(JSON.parse(element('data').textContent).page);
