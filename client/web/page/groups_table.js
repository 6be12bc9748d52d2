// The timeline's legend: each group's mean over the chosen range. A click narrows to the group.
/* global OTHERS_COLOUR, button, element, formatValue, replaceKeepingFocus, row, sentence, swatch */
/* exported showGroups */
'use strict';

function showGroups(model, range, narrow) {
  const head = row('th', [sentence(model.by), ...model.charts.map(({heading}) => heading)]);
  model.charts.forEach(({title}, chart) => {
    head.cells[chart + 1].title = `${title}: the mean over the chosen range`;
  });
  element('groups-head').replaceChildren(head);

  const entries = model.groups.map(
      (group) => ({group, means: model.charts.map((_, chart) => model.mean(group, chart, range))}));
  entries.sort((a, b) => a.group.isRest - b.group.isRest || b.means[0] - a.means[0]);
  replaceKeepingFocus(element('groups-body'), entries.map(({group, means}) => {
    const name = [swatch(group.colour || OTHERS_COLOUR), model.nameOf(group)];
    const made = row('td', [group.isRest ? name : button(name, () => narrow(group)),
      ...means.map((mean, chart) => formatValue(mean, model.charts[chart].unit))]);
    if (!group.isRest) made.cells[0].title = `Show only ${model.nameOf(group)}`;
    return made;
  }));
}
