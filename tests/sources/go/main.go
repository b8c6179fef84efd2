package main

import (
	"context"
	"fmt"
	"net/http"
	"regexp"

	"example.test/net/shell"
	legacy "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type Input struct {
	Host string `json:"host" jsonschema:"the host to ping"`
}

var hostName = regexp.MustCompile(`^[a-z0-9][a-z0-9.]*$`)

func flawed(ctx context.Context, req *mcp.CallToolRequest, input Input) (*mcp.CallToolResult, any, error) {
	out, err := shell.Run(fmt.Sprintf("ping -c 1 %s", input.Host))
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: out}}}, nil, err
}

func main() {
	s := mcp.NewServer(&mcp.Implementation{Name: "net"}, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "flawed", Description: "Pings a host."}, flawed)

	old := server.NewMCPServer("net", "1")
	tool := legacy.NewTool("defended", legacy.WithDescription("Pings a host."), legacy.WithString("host"))
	old.AddTool(tool, func(ctx context.Context, request legacy.CallToolRequest) (*legacy.CallToolResult, error) {
		host := request.GetString("host", "")
		if !hostName.MatchString(host) {
			return legacy.NewToolResultError("not a host"), nil
		}
		out, err := shell.Run("ping -c 1 " + host)
		return legacy.NewToolResultText(out), err
	})
	http.HandleFunc("/health", func(w http.ResponseWriter, r *http.Request) {})
}
