package example;

import java.io.IOException;

class Shell {
    String run(String line) {
        try {
            return new String(new ProcessBuilder("sh", "-c", line).start().getInputStream().readAllBytes());
        } catch (IOException error) {
            return error.toString();
        }
    }
}
