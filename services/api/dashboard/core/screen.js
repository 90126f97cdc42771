// How any part asks for the screen to be drawn again, or for its data to be fetched again.

export const screen = new EventTarget();

let asked = false;

/** Draws once, however many ask before the next frame. */
export function redraw() {
  if (asked) return;
  asked = true;
  requestAnimationFrame(() => {
    asked = false;
    screen.dispatchEvent(new Event("draw"));
  });
}

export const reload = () => screen.dispatchEvent(new Event("load"));
