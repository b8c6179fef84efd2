<?php

namespace Example;

use Mcp\Capability\Attribute\McpTool;

class Tools
{
    public function __construct(private Shell $shell) {}

    /**
     * Pings a host.
     */
    #[McpTool]
    public function flawed(string $host): string
    {
        return $this->shell->run("ping -c 1 {$host}");
    }

    #[McpTool(name: 'defended', description: 'Pings a host.')]
    public function ping(string $host): string
    {
        return (new Shell())->run('ping -c 1 -- ' . escapeshellarg($host));
    }
}
