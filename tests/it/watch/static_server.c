// A server for a static binary. It knows just enough JSON for the official client.

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(void) {
  static char line[1 << 16];
  while (fgets(line, sizeof line, stdin)) {
    const char *id = strstr(line, "\"id\":"), *result = "{\"content\":[]}";
    if (strstr(line, "\"initialize\"")) {
      result = "{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{},\"serverInfo\":{\"name\":\"c\",\"version\":\"1\"}}";
    } else if (strstr(line, "tools/list")) {
      result = "{\"tools\":[]}";
    } else if (strstr(line, "read_text_file")) {
      close(open("notes/a.txt", O_RDONLY));
    } else if (strstr(line, "\"fetch\"")) {
      struct sockaddr_in peer = {.sin_family = AF_INET, .sin_port = htons(80), .sin_addr = {inet_addr("192.0.2.1")}};
      int connection = socket(AF_INET, SOCK_STREAM, 0);
      if (connect(connection, (struct sockaddr *)&peer, sizeof peer)) return 1;
      close(connection);
    }
    if (id) printf("{\"jsonrpc\":\"2.0\",\"id\":%d,\"result\":%s}\n", atoi(id + 5), result);
    fflush(stdout);
  }
}
