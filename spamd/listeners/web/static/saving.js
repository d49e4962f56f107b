// Labels on their way to spamd: in order, each sent until it is stored or refused, whichever view is open.

import { Refused, SignedOut, post } from "./api.js";
import { clearNotice, notice } from "./notice.js";

const SLOW_SECONDS = 2;
const RETRY_SECONDS = 2;

const newPerson = () => ({ undoable: [], unsaved: 0, turn: Promise.resolve() });
let person = newPerson();

async function send(sender, body) {
  const stalled = (cause) => sender === person && notice(`Not saved yet. ${cause} The keys are off until it is.`, sender);
  const slow = setTimeout(stalled, 1000 * SLOW_SECONDS, "spamd is slow to answer.");
  try {
    while (sender === person) {
      try {
        return await post("feedback", body);
      } catch (error) {
        if (error instanceof SignedOut) throw error;
        if (error instanceof Refused) throw new Refused(`Not saved. ${error.message}`);
        clearTimeout(slow);
        stalled(error.message);
      }
      await new Promise((resolve) => setTimeout(resolve, 1000 * RETRY_SECONDS));
    }
    return await new Promise(() => {}); // its sender has signed out, and the next person is told nothing of it
  } finally {
    clearTimeout(slow);
    clearNotice(sender);
  }
}

/** The body is made when its turn comes, since an undo needs the answer to an earlier request. */
function inTurn(makeBody) {
  const sender = person;
  sender.unsaved++;
  const sent = sender.turn.then(() => send(sender, makeBody())).finally(() => sender.unsaved--);
  sender.turn = sent.catch(() => {});
  return sent;
}

/** Label or forget. It can be undone at once, before the answer. */
export async function save(body) {
  const [{ undoable }, step] = [person, { id: body.id, model: body.model }];
  undoable.push(step);
  try {
    step.ticket = (await inTurn(() => ({ ...body, undoable: true }))).undo;
  } catch (error) {
    if (undoable.includes(step)) undoable.splice(undoable.indexOf(step), 1);
    throw error;
  }
}

/** Take back the latest save, if there is one. Gives its id and model at once, and the promise `done`. */
export function undoLatest() {
  const step = person.undoable.pop();
  const body = () => {
    if (!step.ticket) throw new Refused("That label was not saved, so there is nothing to undo.");
    return { undo: step.ticket };
  };
  return step && { ...step, done: inTurn(body) };
}

/** Whether this person may leave: nothing is unsaved, or they give it up. */
export const mayLeave = () => !person.unsaved || confirm("Some labels are not saved yet. Sign out and lose them?");

export function forgetSaves() {
  clearNotice(person);
  person = newPerson();
}

addEventListener("beforeunload", (event) => person.unsaved && event.preventDefault());
