// Times and amounts as people read them. A time is in microseconds since the Unix epoch, and a
// range is [since, until].
/* exported SECOND, MINUTE, HOUR, DAY, formatDay, formatClock, formatRange, formatLength,
   formatValue, formatTick, formatInput, sentence */
'use strict';

const SECOND = 1e6;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

const dateOf = (time) => new Date(Math.floor(time / 1000));
const padded = (number, digits = 2) => String(number).padStart(digits, '0');

const formatDay = (time) =>
  dateOf(time).toLocaleDateString('en-US', {month: 'short', day: 'numeric'});

// With as many digits as tell apart times that are `step` apart.
function formatClock(time, step) {
  const date = dateOf(time);
  const minutes = `${padded(date.getHours())}:${padded(date.getMinutes())}`;
  if (step >= MINUTE) return minutes;
  const seconds = `${minutes}:${padded(date.getSeconds())}`;
  if (step >= SECOND) return seconds;
  const digits = step >= SECOND / 10 ? 1 : step >= SECOND / 100 ? 2 : 3;
  return `${seconds}.${padded(date.getMilliseconds(), 3).slice(0, digits)}`;
}

// The day is left out if it is that of the time `context`.
function formatRange([since, until], context) {
  const length = until - since;
  const isRound = (unit) => since % unit === 0 && until % unit === 0;
  const step = [MINUTE, SECOND, SECOND / 10].find((unit) => isRound(unit) || length >= 20 * unit);
  const clock = (time, other) => {
    const day = other && formatDay(time) === formatDay(other) ? '' : `${formatDay(time)}, `;
    return day + formatClock(time, step || 1);
  };
  return `${clock(since, context)} – ${clock(until, since)}`;
}

const rounded = (number, digits = 3) =>
  Number(number.toPrecision(digits)).toLocaleString('en-US', {maximumFractionDigits: 6});

function formatLength(length) {
  const units = [[2 * DAY, DAY, 'days'], [HOUR, HOUR, 'h'], [MINUTE, MINUTE, 'min'],
    [SECOND, SECOND, 's'], [0, 1000, 'ms']];
  const [, size, name] = units.find(([least]) => length >= least);
  return `${rounded(length / size)} ${name}`;
}

function scaled(value, base, names) {
  let power = 0;
  for (; value >= 1000 && power < names.length - 1; power++) value /= base;
  return rounded(value, value < 1 ? 2 : 3) + names[power];
}

// `unit` is a metric's. A share of 1 is one CPU, or one task, all of the time.
function formatValue(value, unit) {
  if (value === 0) return '0';
  if (unit === 'share') return value < 0.0005 ? '<0.1%' : `${(100 * value).toFixed(1)}%`;
  if (unit === 'count/s') return `${scaled(value, 1000, ['', 'k', 'M', 'G'])}/s`;
  return scaled(value, 1024, [' B', ' KiB', ' MiB', ' GiB', ' TiB']) +
      (unit === 'bytes/s' ? '/s' : '');
}

const formatTick = (value, unit) =>
  (unit === 'share' ? `${rounded(100 * value)}%` : formatValue(value, unit));

// For an input of the type datetime-local.
function formatInput(time) {
  const date = dateOf(time);
  return `${date.getFullYear()}-${padded(date.getMonth() + 1)}-${padded(date.getDate())}` +
      `T${formatClock(time, SECOND)}`;
}

const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
