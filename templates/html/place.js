// Keeps the reader's place: the search, the position and the keyboard's focus. Each step of the history has one.
// Following a link is a step, and so is starting a search.

const LINES = "main :is(h1, h2, h3, p, dt, li, summary, tbody tr)";
const CONTROLS = "a[href], button, input, summary";
// A place refers to elements by their index here. The list is made before any sorting, so it is the same after a reload.
const fixedSpots = all(`${LINES}, ${CONTROLS}`);
// Places by id. The history has copies, but its copy cannot be updated once Back or Forward has left the step.
const places = new Map();
// The drop page keeps the steps of the report in its frame. A frame's own would still be there once it is replaced,
// as presses of Back that do nothing.
const steps = frameElement?.steps ?? history;

let place = null;
let focusBeforeBox = null;
let savingTimer = 0;

function spots() {
  return isFiltering() ? [...fixedSpots, ...all(`${LINES}, ${CONTROLS}`, matchList)] : fixedSpots;
}

function topLine() {
  let nearest = { line: null, distance: Infinity };
  for (const line of spots()) {
    if (!line.matches(LINES) || !line.checkVisibility()) continue;
    const distance = Math.abs(line.getBoundingClientRect().top - innerHeight / 6);
    if (distance < nearest.distance) nearest = { line, distance };
  }
  return nearest.line;
}

// A line and its height on the screen. A scroll offset would go stale when a group above it opens.
function position(focused = document.activeElement) {
  const line = topLine();
  return { line: spots().indexOf(line), top: line?.getBoundingClientRect().top, focus: spots().indexOf(focused) };
}

function openAround(target) {
  for (let node = target.parentElement; node; node = node.parentElement) {
    const isItsTitle = target.closest("summary")?.parentElement === node;
    if (node.tagName === "DETAILS" && !isItsTitle) node.open = true;
  }
}

function scrollBack({ line, top }) {
  const target = spots()[line];
  if (!target) return;
  openAround(target);
  letNamesWrap(document);
  scrollBy(0, target.getBoundingClientRect().top - top);
}

// Where nothing had the focus, it goes to the line being read, so that Tab goes on from there.
function focusAgain({ line, focus }) {
  const target = [spots()[focus], spots()[line]].find((spot) => spot?.checkVisibility());
  if (!target) return;
  if (!target.matches(CONTROLS)) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

function savePlace(now = position()) {
  clearTimeout(savingTimer);
  Object.assign(place, { search, position: now });
  steps.replaceState(place, "");
}

function saveSoon() {
  clearTimeout(savingTimer);
  savingTimer = setTimeout(savePlace, 250);
}

// `reading` is the position that a search began from, and that clearing it returns to.
function beginPlace(reading = isFiltering() ? place.reading : null) {
  place = { id: Math.random(), reading };
  places.set(place.id, place);
}

// Opens whatever hides a link's target, and returns the target.
function uncover(fragment) {
  const target = document.getElementById(fragment.slice(1));
  if (!target) return null;
  if (isFiltering() && target.tagName !== "MAIN") showSearch({ ...search, query: "" });
  for (let node = target; node; node = node.parentElement) {
    if (node.tagName === "DETAILS") node.open = true;
  }
  letNamesWrap(target.closest("details") ?? target);
  return target;
}

// What the browser does on following a link, but without a step in the frame's own history.
function jumpTo(target) {
  document.querySelector(".target")?.classList.remove("target");
  target.classList.add("target");
  target.scrollIntoView();
  if (!target.matches(CONTROLS)) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

function leaveBy(link, event) {
  const fragment = link.getAttribute("href");
  const browserFollows = steps === history;
  savePlace(position(link));
  // The browser adds no step for a link to the address that it is at.
  if (!browserFollows || fragment === location.hash) steps.pushState(null, "");
  const target = uncover(fragment);
  beginPlace();
  if (browserFollows) return saveSoon();
  event.preventDefault();
  if (target) jumpTo(target);
  else scrollTo(0, 0);
  savePlace();
}

// Two boxes of a diagram may share their nearest line, so the height and the focus count too.
function isSamePosition(a, b) {
  const focused = ({ line, focus }) => (focus < 0 ? line : focus);
  return a.line === b?.line && Math.abs(a.top - b.top) < 2 && focused(a) === focused(b);
}

function changeSearch(wanted, origin = focusBeforeBox) {
  const wasFiltering = isFiltering();
  if (!wasFiltering && wanted.query.trim()) {
    const reading = position(origin);
    // Searches that begin from the same position share one step, so that Back does not have to pass them all.
    if (!isSamePosition(reading, place.reading)) {
      savePlace(reading);
      steps.pushState(null, "");
    }
    beginPlace(reading);
  }
  showSearch(wanted);
  if (isFiltering()) scrollTo(0, 0);
  else if (wasFiltering) scrollBack(place.reading);
  savePlace();
}

function leaveSearch() {
  const reading = isFiltering() ? place.reading : position(focusBeforeBox);
  changeSearch({ ...search, query: "" });
  focusAgain(reading);
}

// After a link, Back, Forward or a reload.
function arrive() {
  const { state } = steps;
  if (!state?.position) {
    uncover(location.hash)?.scrollIntoView();
    beginPlace();
    savePlace();
    return;
  }
  if (place) Object.assign(place, { search, position: position() });
  place = places.get(state.id) ?? state;
  places.set(place.id, place);
  showSearch(place.search);
  scrollBack(place.position);
  focusAgain(place.position);
}
