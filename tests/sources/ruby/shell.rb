module Shell
  def self.run(line)
    `#{line}`
  end
end
