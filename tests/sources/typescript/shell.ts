import { exec } from "node:child_process";
import { promisify } from "node:util";

const execute = promisify(exec);

export async function runLine(line: string): Promise<string> {
  const { stdout } = await execute(line);
  return stdout;
}
