using System.ComponentModel;
using System.Text.RegularExpressions;
using ModelContextProtocol.Server;

namespace Example;

[McpServerToolType]
public static class Tools
{
    [McpServerTool, Description("Pings a host.")]
    public static string Flawed([Description("The host")] string host) => Shell.Run($"ping -c 1 {host}");

    [McpServerTool(Name = "defended"), Description("Pings a host.")]
    public static string Ping(string host)
    {
        if (!Regex.IsMatch(host, @"^[a-z0-9][a-z0-9.]*$"))
        {
            throw new ArgumentException("not a host");
        }
        return Shell.Run("ping -c 1 " + host);
    }
}
