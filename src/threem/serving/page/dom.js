"use strict";

/** An element. Strings among its children become text, never markup. */
function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const byId = (id) => document.getElementById(id);
