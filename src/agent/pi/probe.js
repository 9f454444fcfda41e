// Reports the model and credentials that the user's pi installation would use.
export default function (pi) {
  pi.on("session_start", async (_event, { model, modelRegistry, ui }) => {
    const probeResult = model && {
      model,
      isKnown: modelRegistry.find(model.provider, model.id) !== undefined,
      isLoggedIn: modelRegistry.hasConfiguredAuth(model),
      isSubscription: modelRegistry.isUsingOAuth(model),
      auth: await modelRegistry.getApiKeyAndHeaders(model),
      effort: pi.getThinkingLevel(),
    };
    ui.notify(JSON.stringify(probeResult ?? null));
  });
}
