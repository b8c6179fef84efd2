package example

import io.modelcontextprotocol.kotlin.sdk.server.Server
import io.modelcontextprotocol.kotlin.sdk.types.CallToolResult
import io.modelcontextprotocol.kotlin.sdk.types.TextContent
import kotlinx.serialization.json.jsonPrimitive

val hostName = Regex("^[a-z0-9][a-z0-9.]*$")

fun register(server: Server) {
    server.addTool(name = "flawed", description = "Pings a host.") { request ->
        val host = request.arguments?.get("host")?.jsonPrimitive?.content
        CallToolResult(content = listOf(TextContent(runLine("ping -c 1 $host"))))
    }
    server.addTool(name = "defended", description = "Pings a host.") { request ->
        val host = request.arguments!!["host"]!!.jsonPrimitive.content
        require(hostName.matches(host)) { "not a host" }
        CallToolResult(content = listOf(TextContent(runLine("ping -c 1 ${host}"))))
    }
}
