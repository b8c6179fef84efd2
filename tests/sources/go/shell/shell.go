package shell

import "os/exec"

func Run(line string) (string, error) {
	out, err := exec.Command("sh", "-c", line).Output()
	return string(out), err
}
