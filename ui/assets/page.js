// The server draws the page. This keeps it current, and says so when it cannot.

const pause = 2000;
let expiry;

// patch makes a node like another in place, so that selections, focus and
// open details survive.
function patch(node, model) {
  // Another aggregate's command must not take the place of one that is selected.
  if (node.nodeName !== model.nodeName || node.dataset?.key !== model.dataset?.key) {
    node.replaceWith(model);
  } else if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== model.data) node.data = model.data;
  } else {
    for (const name of node.getAttributeNames()) {
      if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of model.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    const have = [...node.childNodes];
    const want = [...model.childNodes];
    want.forEach((child, i) => (have[i] ? patch(have[i], child) : node.append(child)));
    have.slice(want.length).forEach((child) => child.remove());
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
    patch(document.body, page.body);
    document.title = page.title;
    trust();
  };
  request.send();
}

trust();
setInterval(watch, 250);
document.addEventListener("visibilitychange", watch);
setTimeout(refresh, pause);
