// Shows the profiles that a file holds.
/* global FlamePage, element */
'use strict';

window.flamePage = new FlamePage(JSON.parse(element('data').textContent));
