require "mcp"
require "shellwords"
require_relative "shell"

class Flawed < MCP::Tool
  description "Pings a host."
  input_schema(properties: { host: { type: "string" } }, required: ["host"])

  class << self
    def call(host:, server_context:)
      MCP::Tool::Response.new([{ type: "text", text: Shell.run("ping -c 1 #{host}") }])
    end
  end
end

server = MCP::Server.new(name: "net", tools: [Flawed])
server.define_tool(name: "defended", description: "Pings a host.") do |host:, server_context:|
  raise ArgumentError, "not a host" unless host.match?(/\A[a-z0-9][a-z0-9.]*\z/)

  MCP::Tool::Response.new([{ type: "text", text: Shell.run("ping -c 1 " + host) }])
end
