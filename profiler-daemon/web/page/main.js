// The page. Whenever the URL or an answer changes, each part draws itself again from them.

import { Crashes } from "./crashes.js";
import { $ } from "./dom.js";
import { Filters } from "./filters.js";
import { Header } from "./header.js";
import { Profile } from "./profile.js";
import { keepRefreshing } from "./source.js";
import { pin, shownView, VIEWS, watch } from "./state.js";
import { Threads } from "./threads.js";
import { Timeline } from "./timeline.js";
import { Usage } from "./usage.js";

const usage = new Usage();
const header = new Header();
const filters = new Filters();
const timeline = new Timeline((name) => usage.nameOf(name));
const profile = new Profile();
const threads = new Threads();
const crashes = new Crashes();

watch(() => {
  const hasSwitched = $(`#${shownView()}`).hidden;
  for (const name of VIEWS) $(`#${name}`).hidden = name !== shownView();
  if (hasSwitched) scrollTo(0, 0);
  header.render();
  filters.render();
  if (shownView() === "threads") {
    crashes.follow();
    threads.render(header.types);
  } else if (shownView() === "crashes") {
    crashes.follow();
    crashes.render();
    pin(crashes.shown());
  } else {
    profile.render();
    timeline.render(crashes.follow());
    usage.render((name) => timeline.colourOf(name));
    pin(timeline.shown());
  }
});
keepRefreshing();
