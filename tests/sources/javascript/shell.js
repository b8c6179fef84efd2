const processes = require("child_process");

module.exports = {
  line: (text) => processes.execSync(text).toString(),
  program(name, args) {
    return processes.execFileSync(name, args).toString();
  },
};
