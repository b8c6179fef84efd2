package example

fun runLine(line: String): String =
    ProcessBuilder(listOf("sh", "-c", line)).start().inputStream.bufferedReader().readText()
