// Requests to tracerctl, which made this page and gave it its token.
/* exported Channel, ask */
'use strict';

const TOKEN = new URLSearchParams(location.search).get('token');

// An error's message gives the cause and the cure.
async function ask(name, parameters, signal) {
  const given = Object.entries(parameters).filter(([, value]) => value !== null);
  const url = `/api/${name}?${new URLSearchParams([['token', TOKEN], ...given])}`;
  let response;
  try {
    response = await fetch(url, {signal});
  } catch (error) {
    throw new Error('tracerctl does not answer. If it has ended, run `tracerctl web` again, and ' +
        'open the address that it prints.');
  }
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

// One kind of question, of which only the latest counts.
class Channel {
  constructor(name) {
    this.name = name;
    this.question = null;
    this.pending = null;
  }

  // Whether that is what was last asked.
  has(parameters) {
    return this.question === JSON.stringify(parameters);
  }

  cancel() {
    if (this.pending) this.pending.abort();
    this.question = this.pending = null;
  }

  // Gives null if a later question took its place.
  async ask(parameters) {
    this.cancel();
    this.question = JSON.stringify(parameters);
    const {signal} = this.pending = new AbortController();
    try {
      const answer = await (await ask(this.name, parameters, signal)).json();
      return signal.aborted ? null : answer;
    } catch (error) {
      if (signal.aborted) return null;
      this.question = null;
      throw error;
    } finally {
      if (!signal.aborted) this.pending = null;
    }
  }
}
