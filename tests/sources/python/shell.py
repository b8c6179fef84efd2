import subprocess as sp


class Shell:
    def run(self, line):
        return sp.run(line, shell=True, capture_output=True, text=True).stdout
