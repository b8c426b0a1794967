// audit returns what makes the page hard to use: axe-core's findings, and what axe-core does not look for.
async function audit() {
  const { violations, passes } = await axe.run({ preload: false, resultTypes: ["violations"], rules: { "target-size": { enabled: true } } });
  const faults = violations.flatMap((rule) => rule.nodes.map((node) => `${rule.impact} ${rule.id}: ${node.html} ${node.failureSummary}`));
  if (!passes.some((rule) => rule.id === "color-contrast")) faults.push("no contrast was measured");

  if (document.documentElement.scrollWidth > document.documentElement.clientWidth) faults.push("the page scrolls sideways");
  for (const element of document.body.querySelectorAll("*:not(svg *, input)")) {
    if (!element.checkVisibility()) continue;
    const style = getComputedStyle(element);
    const name = element.cloneNode().outerHTML;
    const scrolls = element.scrollWidth > element.clientWidth + 1 && style.overflowX !== "visible";
    const frame = element.parentElement.closest(".step, .card, body");
    const spills = element.getBoundingClientRect().right > frame.getBoundingClientRect().right + 1;
    if (scrolls || spills) faults.push(`cut off: ${name}`);
    if (style.opacity < 1) faults.push(`faded: ${name}`);
  }
  return faults;
}
