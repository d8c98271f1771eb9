// Keeps the banner and the cameras up to date. Whatever goes wrong shows as a fault.
const POLL_MS = 1000;
const PATIENCE_MS = 4000;
const page = document.body.dataset;
const banner = document.getElementById("banner");
const cards = [...document.querySelectorAll("[data-camera]")];
const title = document.title;
const sound = new AudioContext();
let shown;
let rings = false;

export function shape(name, attributes) {
  const element = document.createElementNS(document.querySelector("svg").namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function showCamera(card, view) {
  card.dataset.level = view.level;
  card.querySelector(".state").textContent = view.state;
  card.querySelector(".age").textContent = card.dataset.held ?? view.age;
  if (card.dataset.held) return;
  const image = card.querySelector("img");
  const address = `/cameras/${card.dataset.camera}/frame.jpg?${view.frame}`;
  // A frame that is still on its way is left to arrive, or a slow link would never show one.
  if (view.frame && image.complete && image.getAttribute("src") !== address) image.src = address;
  const boxes = view.boxes.map(({ label, x0, y0, x1, y1 }) =>
    shape("rect", { class: label, x: x0, y: y0, width: x1 - x0, height: y1 - y0 }));
  card.querySelector(".boxes").replaceChildren(...boxes);
  card.dispatchEvent(new CustomEvent("view", { detail: view, bubbles: true }));
}

function show(state, trouble) {
  for (const id of ["offline", "logged-out"]) document.getElementById(id).hidden = id !== trouble;
  if (state) {
    rings = state.rings;
    if (state.banner !== shown) banner.innerHTML = shown = state.banner;
    const keys = cards.map((card) => card.dataset.camera).sort().join();
    if (document.getElementById("wall") && keys !== Object.keys(state.cameras).sort().join()) location.reload();
  } else {
    banner.querySelector(".clear")?.remove();
    shown = undefined;
  }
  page.level = state?.level ?? (rings ? "alarm" : "fault");
  document.title = page.level === "clear" ? title : `⚠ ${page[page.level]} · ${title}`;
  const unknown = { level: "fault", state: page.unknown, age: "", boxes: [] };
  for (const card of cards) showCamera(card, state?.cameras[card.dataset.camera] ?? unknown);
}

function ring() {
  // A browser stays mute until the page has been touched.
  document.getElementById("muted").hidden = sound.state === "running";
  if (!rings || sound.state !== "running") return;
  const tone = new OscillatorNode(sound, { frequency: 880, type: "square" });
  tone.connect(new GainNode(sound, { gain: 0.15 })).connect(sound.destination);
  tone.start();
  tone.stop(sound.currentTime + 0.3);
}

let isAsking = false;
async function poll() {
  ring();
  if (isAsking) return;
  isAsking = true;
  try {
    const frames = cards.length > 0 && !document.hidden;
    const answer = await fetch(`/live?frames=${frames}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (answer.ok) show(await answer.json());
    else show(null, answer.status === 401 ? "logged-out" : "offline");
  } catch {
    show(null, "offline");
  }
  isAsking = false;
}

for (const touch of ["click", "keydown"]) addEventListener(touch, () => sound.resume());
// A hidden tab's own timers slow to one a minute, and a worker's do not.
const ticker = new Worker("/static/tick.js");
ticker.onmessage = poll;
ticker.onerror = () => setInterval(poll, POLL_MS);
ticker.postMessage(POLL_MS);
poll();
