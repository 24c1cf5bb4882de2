// Loaded into node. yarn 1 insists on reading ~/.npmrc, which the sandbox hides. This gives it the copy
// that has no secrets.
const fs = require("node:fs");
const path = require("node:path");

const { HOME: home, npm_config_userconfig: copy } = process.env;
if (home && copy && /yarn[^/]*$/.test(process.argv[1] ?? "")) {
  const hidden = path.join(home, ".npmrc");
  const readFile = fs.readFile;
  /** @type {(file: unknown, ...rest: unknown[]) => void} */
  const readCopy = (file, ...rest) => Reflect.apply(readFile, fs, [file === hidden ? copy : file, ...rest]);
  Object.assign(fs, { readFile: readCopy });
}
