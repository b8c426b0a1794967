// The server draws the page. This keeps it current, and says so when it cannot.

const pause = 2000;
let expiry;

// These attributes are the reader's, not the server's.
const kept = ["open", "data-copied"];

// identify names each child of a node by what it is about, not by where it
// stands, so that no link or command ever turns into another's.
function identify(parent) {
  const seen = new Map();
  return new Map(
    [...parent.childNodes].map((node) => {
      const kind = `${node.nodeName} ${node.dataset?.key ?? (node.id || node.href || node.classList?.[0])}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return [`${seen.get(kind)} ${kind}`, node];
    }),
  );
}

// patch makes a node like another in place, so that selections, focus and
// open details survive.
function patch(node, model) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!kept.includes(name) && !model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const have = identify(node);
  const want = identify(model);
  for (const [name, child] of have) {
    if (!want.has(name)) child.remove();
  }
  let next = node.firstChild;
  for (const [name, wanted] of want) {
    const child = have.get(name) ?? wanted;
    if (child !== wanted) patch(child, wanted);
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

function expire() {
  document.body.classList.add("lost");
  document.title = "Out of date · inorder";
}

// The wall clock, because timers stand still while a laptop sleeps.
function trust() {
  expiry = Date.now() + Number(document.body.dataset.life);
}

function watch() {
  if (Date.now() > expiry) expire();
}

function refresh() {
  // Unlike fetch, this parses the answer without giving markup to any script.
  const request = new XMLHttpRequest();
  request.open("GET", location.href);
  request.responseType = "document";
  request.timeout = 10000;
  request.onloadend = () => {
    setTimeout(refresh, pause);
    const page = request.response;
    // A proxy's login page has no life.
    if (request.status !== 200 || !page?.body?.dataset.life) return expire();
    // A slow search leads to its timeline only now.
    if (request.responseURL !== location.href) history.replaceState(null, "", request.responseURL);
    const focused = document.activeElement;
    patch(document.body, page.body);
    // An element loses the focus when it moves.
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    document.title = page.title;
    trust();
  };
  request.send();
}

function copy({ target }) {
  const button = target.closest(".copy");
  if (!button) return;
  getSelection().selectAllChildren(button.previousElementSibling);
  // Unlike navigator.clipboard, this also works on a page that is served without TLS.
  button.toggleAttribute("data-copied", document.execCommand("copy"));
}

trust();
document.addEventListener("click", copy);
document.addEventListener("focusout", ({ target }) => target.removeAttribute("data-copied"));
setInterval(watch, 250);
document.addEventListener("visibilitychange", watch);
setTimeout(refresh, pause);
