// Keeps the page in step with the view: asks for what is missing, and shows it, or why not.
/* global Channel, Controls, ProfilePanel, TimelineModel, TimelinePanel, View, ask, clearState,
   element, formatRange, showGroups, showState, textElement */
'use strict';

const SHORTEST_POLL_MS = 2000;
// While following, at most this share of the time goes to asking.
const BUSY_SHARE = 0.2;

class Explorer {
  constructor() {
    this.view = new View(() => this.update());
    this.timeline = new TimelinePanel(this.view);
    this.profile = new ProfilePanel(this.view);
    this.controls = new Controls(this.view, this.timeline, (format) => this.download(format));
    this.channels = Object.fromEntries(
        ['sources', 'timeline', 'profile'].map((name) => [name, new Channel(name)]));
    this.sources = [];
    this.notices = {};
    this.poll = null;
    // Sessions come and go, and are started in another window.
    window.addEventListener('focus', () => {
      if (this.sources.length > 0) this.listSources().catch(() => {});
    });
    this.start();
  }

  // In place of the timeline and the profile.
  showPageState(...state) {
    element('explorer').hidden = element('time-controls').hidden = true;
    showState(element('page-state'), ...state);
  }

  notify(topic, lines) {
    this.notices[topic] = lines;
    const all = new Set(Object.values(this.notices).flat());
    element('notices').replaceChildren(...[...all].map((line) => textElement('li', line)));
  }

  async listSources() {
    const answer = await this.channels.sources.ask({});
    if (!answer) return null;
    this.sources = answer.sources;
    this.controls.showSources(this.sources);
    this.notify('sources', answer.notes);
    return answer;
  }

  async start() {
    for (const channel of Object.values(this.channels)) channel.cancel();
    this.showPageState('loading', 'Looking for history and sessions…');
    try {
      if (!await this.listSources()) return this.start();
    } catch (error) {
      return this.showPageState('failed', 'Cannot list what there is to see', [error.message],
          [['Try again', () => this.start()]]);
    }
    this.update();
  }

  showNoSources() {
    this.showPageState('empty', 'There is nothing to show yet', [
      'To keep this host\'s past, add this to /etc/tracerd/tracerd.toml, and reload the service:',
      {code: '[history]\nenabled = true'},
      'To follow a process of your own, start a session:',
      {code: 'tracerctl profile -p PID --detach NAME'},
      'To open a recording or a file of perf\'s, name it:',
      {code: 'tracerctl web cpu.tracer perf.data'},
    ], [['Look again', () => this.start()]]);
  }

  // What the timeline and the profile have in common.
  selection() {
    const filters = this.view.filters().map(([key, value]) => [`only.${key}`, value]);
    return {source: this.view.get('source'), event: this.view.get('event'),
      ...Object.fromEntries(filters)};
  }

  // `isPoll`: the view is the same, but there may be newer data.
  async update(isPoll = false) {
    const {view} = this;
    clearTimeout(this.poll);
    if (!view.get('source') && this.sources.length === 0) return this.showNoSources();
    if (!view.get('source')) view.note({source: this.sources[0].id});
    this.controls.showSources(this.sources);
    const started = performance.now();
    if (!await this.updateTimeline(isPoll)) return;
    this.controls.show();
    this.timeline.showBands();
    const narrow = (group) => this.controls.narrow(group);
    showGroups(this.timeline.model, this.controls.chosenRange(), narrow);
    await this.updateProfile(isPoll);
    this.schedulePoll(performance.now() - started);
  }

  schedulePoll(tookMs) {
    clearTimeout(this.poll);
    if (!this.view.get('live') || !this.timeline.model || !this.timeline.model.isLive) return;
    this.poll = setTimeout(() => {
      if (document.hidden || this.timeline.drag) this.schedulePoll(0);
      else this.update(true);
    }, Math.max(SHORTEST_POLL_MS, tookMs / BUSY_SHARE));
  }

  // Returns whether the timeline now shows the view.
  async updateTimeline(isPoll) {
    const {view, channels: {timeline: channel}} = this;
    const [range, last, by, lower] = ['range', 'last', 'by', 'lower'].map((key) => view.get(key));
    const question = {...this.selection(), range, last, by, lower};
    if (!isPoll && channel.has(question)) return !channel.pending;
    if (!isPoll) {
      this.notify('download', []);
      if (element('explorer').hidden || question.source !== this.shownSource) {
        this.showPageState('loading', 'Reading the timeline…');
        this.channels.profile.cancel();
        this.notify('timeline', []);
        this.notify('profile', []);
        showState(element('profile-state'), 'loading', 'Adding up the stacks…');
      }
      element('timeline').setAttribute('aria-busy', true);
    }
    try {
      const data = await channel.ask(question);
      if (!data) return false;
      clearState(element('page-state'));
      element('explorer').hidden = element('time-controls').hidden = false;
      element('timeline').setAttribute('aria-busy', false);
      this.shownSource = question.source;
      this.timeline.show(new TimelineModel(data, this.timeline.model));
      this.notify('timeline', data.notes);
      return true;
    } catch (error) {
      this.timelineFailed(error, isPoll);
      return false;
    }
  }

  timelineFailed(error, isPoll) {
    if (isPoll) {
      // The daemon may only be restarting.
      this.notify('timeline', [`Not up to date, and trying again: ${error.message}`]);
      return this.schedulePoll(0);
    }
    const startOver = () => {
      this.view.open(null);
      this.start();
    };
    this.showPageState('failed', 'Cannot show this timeline', [error.message],
        [['Try again', () => this.update()], ['Go back', () => history.back()],
          ['Start over', startOver]]);
  }

  profileQuestion() {
    return {...this.selection(), range: View.rangeText(this.controls.chosenRange()),
      base: this.view.get('base')};
  }

  async updateProfile(isPoll) {
    const channel = this.channels.profile;
    const question = this.profileQuestion();
    const state = element('profile-state');
    if (channel.has(question)) return isPoll ? null : this.profile.refresh();
    if (!isPoll) {
      element('profile').setAttribute('aria-busy', true);
      if (state.hasChildNodes()) showState(state, 'loading', 'Adding up the stacks…');
    }
    try {
      const data = await channel.ask(question);
      if (!data) return;
      this.notify('profile', data.notes);
      if (data.totals.includes(0)) {
        this.showNoSamples(data.totals[0] === 0 ? 'select' : 'base');
      } else {
        clearState(state);
        this.profile.show(data);
      }
    } catch (error) {
      showState(state, 'failed', 'Cannot show this profile', [error.message],
          [['Try again', () => this.update()]]);
    }
    element('profile').setAttribute('aria-busy', false);
  }

  // `key` is that of the range that has none.
  showNoSamples(key) {
    const {view, timeline: {model}} = this;
    const filters = view.filters().map(([name]) => [`only.${name}`, null]);
    const actions = [
      [view.range(key), key === 'base' ? 'Stop comparing' : 'Clear the selection', {[key]: null}],
      [filters.length > 0, 'Remove the filters', Object.fromEntries(filters)],
      [!element('zoom-out').disabled || view.get('range'), 'Show all time',
        {range: null, select: null, last: 'all'}],
    ].filter(([applies]) => applies).map(([, text, changes]) => [text, () => view.go(changes)]);
    showState(element('profile-state'), 'empty',
        `No samples in ${formatRange(view.range(key) || model.range)}`,
        [`Nothing${filters.length > 0 ? ' that matches' : ''} ran then, or no data was kept. ` +
         'Drag across a part of the chart that has colour.'], actions);
  }

  async download(format) {
    this.notify('download', ['Preparing the download…']);
    try {
      const response = await ask('download', {...this.profileQuestion(), format});
      const link = document.createElement('a');
      link.href = URL.createObjectURL(await response.blob());
      link.download = /filename="(.*)"/.exec(response.headers.get('Content-Disposition'))[1];
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60000);
      this.notify('download', []);
    } catch (error) {
      this.notify('download', [`Cannot download: ${error.message}`]);
    }
  }
}

window.explorer = new Explorer();
