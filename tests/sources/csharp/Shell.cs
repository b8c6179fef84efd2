using System.Diagnostics;

namespace Example;

public static class Shell
{
    public static string Run(string line)
    {
        var start = new ProcessStartInfo { FileName = "/bin/sh", Arguments = $"-c \"{line}\"", RedirectStandardOutput = true };
        using var process = Process.Start(start)!;
        return process.StandardOutput.ReadToEnd();
    }
}
