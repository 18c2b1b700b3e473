// The audio element is the only clock, so an animation cannot drift from the audio at any speed.

/**
 * Connect the controls to `audio`, and call `drawFrame(seconds)` whenever the position or the window size changes.
 * `play`, `scrub`, `speed` and `loop` are the elements of playback.html.
 * With no control focused, Space toggles playback and the arrow keys step by 1 / `frameRate` s.
 * Another call replaces the handlers. Returns the function `seekTo(seconds)`.
 */
export function attachPlayback({ audio, play, scrub, speed, loop }, duration, frameRate, drawFrame) {
  function updateControls() {
    scrub.value = audio.currentTime;
    play.textContent = audio.paused ? "Play" : "Pause";
    drawFrame(audio.currentTime);
  }

  function runAnimationLoop() {
    updateControls();
    if (!audio.paused) requestAnimationFrame(runAnimationLoop);
  }

  function seekTo(time) {
    audio.currentTime = Math.max(0, Math.min(time, duration));
    updateControls();
  }

  const togglePlayback = () => (audio.paused ? audio.play() : audio.pause());
  Object.assign(scrub, { step: 1 / frameRate, max: duration });
  play.onclick = togglePlayback;
  audio.onplay = runAnimationLoop;
  audio.onpause = audio.onseeked = window.onresize = updateControls;
  scrub.oninput = () => seekTo(scrub.valueAsNumber);
  speed.onchange = () => (audio.playbackRate = audio.defaultPlaybackRate = Number(speed.value));
  loop.onchange = () => (audio.loop = loop.checked);
  window.onkeydown = (event) => {
    const frames = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.target !== document.body || !(frames || event.key === " ")) return;
    event.preventDefault();
    if (frames) seekTo(audio.currentTime + frames / frameRate);
    else togglePlayback();
  };
  updateControls();
  return seekTo;
}
