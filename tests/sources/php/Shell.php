<?php

namespace Example;

class Shell
{
    public function run(string $line): string
    {
        return (string) shell_exec($line);
    }
}
