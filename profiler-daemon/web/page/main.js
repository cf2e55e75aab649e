// The page. Whenever the URL or an answer changes, each part draws itself again from them.

import { Crashes } from "./crashes.js";
import { $ } from "./dom.js";
import { Header } from "./header.js";
import { Profile } from "./profile.js";
import { view, watch } from "./state.js";
import { Timeline } from "./timeline.js";
import { Usage } from "./usage.js";

const usage = new Usage(render);
const header = new Header(render, (id) => usage.nameOf(id));
const timeline = new Timeline(render, (name) => usage.nameOf(name));
const profile = new Profile(render);
const crashes = new Crashes(render);

function render() {
  const showsCrashes = view().get("view") === "crashes";
  $("#profile").hidden = showsCrashes;
  $("#crashes").hidden = !showsCrashes;
  header.render();
  if (showsCrashes) {
    crashes.follow();
    crashes.render();
  } else {
    profile.render();
    timeline.render(crashes.follow());
    usage.render((name) => timeline.colourOf(name));
  }
}

watch(render);
