package example;

import io.modelcontextprotocol.server.McpServerFeatures.SyncToolSpecification;
import io.modelcontextprotocol.server.McpSyncServer;
import io.modelcontextprotocol.spec.McpSchema.CallToolResult;
import io.modelcontextprotocol.spec.McpSchema.Tool;
import java.util.Set;
import org.springaicommunity.mcp.annotation.McpTool;
import org.springaicommunity.mcp.annotation.McpToolParam;

public class Tools {
    private static final Set<String> HOSTS = Set.of("a.test", "b.test");
    private final Shell shell = new Shell();

    void register(McpSyncServer server) {
        Tool tool = Tool.builder().name("flawed").description("Pings a host.").build();
        server.addTool(SyncToolSpecification.builder().tool(tool).callHandler((exchange, request) -> {
            String host = (String) request.arguments().get("host");
            return CallToolResult.builder().addTextContent(shell.run("ping -c 1 " + host)).build();
        }).build());
    }

    @McpTool(name = "defended", description = "Pings a host.")
    public String ping(@McpToolParam(description = "The host") String host) {
        if (!HOSTS.contains(host)) {
            throw new IllegalArgumentException("not a known host");
        }
        return shell.run(String.format("ping -c 1 %s", host));
    }
}
