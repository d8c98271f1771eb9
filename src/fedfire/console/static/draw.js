// Drawing on a camera's frame, by pointer or by keyboard. The text field holds the drawing.
import { shape } from "/static/live.js";

const canvas = document.querySelector(".drawing svg");
const field = document.getElementById("corners");
const saved = field.value;
const isBox = canvas.id === "place";
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
let cursor = [0.5, 0.5];
let isOpen = false;

const fraction = (value) => Number(Math.min(1, Math.max(0, value)).toFixed(3));
const dot = ([x, y], kind) => shape("path", { class: kind, d: `M${x} ${y}h0` });

function read() {
  const lines = field.value.split("\n").map((line) => line.match(/[\d.]+/g)?.map(Number) ?? []);
  const pairs = (numbers) => numbers.flatMap((y, at) => (at % 2 ? [[numbers[at - 1], y]] : []));
  return lines.map(pairs).filter((corners) => corners.length);
}

function write(shapes) {
  field.value = shapes.map((corners) => corners.join(" ")).join("\n");
  render();
}

function render() {
  const drawn = read().flatMap((corners) => {
    const [[x0, y0], [x1, y1] = corners[0]] = corners;
    const points = (isBox ? [[x0, y0], [x1, y0], [x1, y1], [x0, y1]] : corners).join(" ");
    const outline = shape("polygon", { class: isBox ? "fire" : "mask", points });
    return [outline, ...corners.map((corner) => dot(corner, "corner"))];
  });
  canvas.querySelector(".sketch").replaceChildren(...drawn, dot(cursor, "cursor"));
}

// The box must be drawn on the very frame that is kept.
async function hold() {
  const card = canvas.closest(".camera");
  const held = document.getElementById("held");
  if (!held || card.dataset.held) return;
  card.dataset.held = held.dataset.words;
  const headers = { "x-csrf": document.body.dataset.csrf };
  const answer = await fetch(`${location.pathname}/hold`, { method: "POST", headers });
  if (!answer.ok) return delete card.dataset.held;
  held.value = await answer.text();
  card.querySelector("img").src = `${location.pathname}/frame.jpg?held=${held.value}`;
}

function add(corner) {
  hold();
  const shapes = isBox && !isOpen ? [] : read();
  if (!isOpen || !shapes.length) shapes.push([]);
  shapes.at(-1).push(corner);
  isOpen = !isBox || shapes[0].length < 2;
  write(shapes);
}

function removeCorner() {
  const shapes = read();
  shapes.at(-1)?.pop();
  isOpen = Boolean(shapes.at(-1)?.length);
  write(shapes.filter((corners) => corners.length));
}

canvas.addEventListener("click", (event) => {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  add([fraction((event.clientX - left) / width), fraction((event.clientY - top) / height)]);
});
canvas.addEventListener("keydown", (event) => {
  const step = event.shiftKey ? 0.01 : 0.05;
  if (event.key in ARROWS) cursor = cursor.map((at, axis) => fraction(at + step * ARROWS[event.key][axis]));
  else if (event.key === " ") add(cursor);
  else if (event.key === "Enter") isOpen = false;
  else if (event.key === "Backspace") removeCorner();
  else return;
  event.preventDefault();
  render();
});
field.addEventListener("input", render);
document.getElementById("next-shape")?.addEventListener("click", () => (isOpen = false));
document.getElementById("last-corner")?.addEventListener("click", removeCorner);
document.getElementById("no-shapes")?.addEventListener("click", () => write([]));
addEventListener("view", ({ detail: view }) => {
  const note = document.getElementById("in-force");
  if (!note) return;
  const isTaken = JSON.stringify(view.drawn_by_kind?.[note.dataset.kind]) === JSON.stringify(read());
  const words = note.dataset[field.value !== saved ? "unsaved" : isTaken ? "yes" : "no"];
  if (note.textContent !== words) note.textContent = words;
});
render();
